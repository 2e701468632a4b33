"""A trained model put to use: text to paraphrases, and pictures of how it got there."""
