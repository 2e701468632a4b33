"""The published results: their runs, their records and their tables."""
