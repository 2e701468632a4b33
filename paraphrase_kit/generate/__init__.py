"""A trained model put to use: checked paraphrases, and pictures of how it got there."""
