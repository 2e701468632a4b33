"""What stands behind labs/grade.py. It holds no answers: see answer_key.py."""
