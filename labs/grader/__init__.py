"""What stands behind labs/grade.py and labs/fill_sheet.py. It holds no answers: see answer_key.py."""
