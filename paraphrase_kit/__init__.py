"""All that makes the five files a tool. Imports run one way: text, corpus, models, run, generate, score, train."""

__version__ = "0.4.0"
