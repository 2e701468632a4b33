"""The course: handouts, starters, experiments and the grader. docs/labs.md is its manual."""
