"""What each lab runs with a student's answers. `main` takes them as a module."""
