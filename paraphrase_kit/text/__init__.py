"""The rules about text: when two sentences are the same, what one word is, and how tokens are spelled out."""
