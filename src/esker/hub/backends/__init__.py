"""The kinds of hub, one in each file, and the table that picks one by its address."""
