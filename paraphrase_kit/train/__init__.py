"""The training loop with a development set, and the run folder."""
