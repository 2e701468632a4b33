"""Our additions to each paper, as subclasses, and the search that decodes any model."""
