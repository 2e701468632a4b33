"""The command `compare`: its rows, its table, and the page on where they differ."""
