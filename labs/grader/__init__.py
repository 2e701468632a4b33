"""What stands behind labs/grade.py. It holds no answers: see key.py."""
