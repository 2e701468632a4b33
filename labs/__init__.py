"""The course: handouts, starters, experiments and the grader. See docs/labs.md, and docs/teaching.md for teachers."""
