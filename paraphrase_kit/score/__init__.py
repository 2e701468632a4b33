"""Scoring runs and output files, and the tables of their scores."""
