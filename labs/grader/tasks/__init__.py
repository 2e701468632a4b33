"""The checks of each lab, one function for a task. A check's docstring is the hint for a wrong answer."""
