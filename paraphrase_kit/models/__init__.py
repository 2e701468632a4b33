"""Models from settings: our additions around each paper's, and the search that decodes any of them."""
