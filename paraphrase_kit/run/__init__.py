"""A run's folder, and whether today's code may open it."""
