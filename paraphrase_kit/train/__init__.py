"""From flags to a trained and scored run. The loop itself is in paraphrase.py."""
