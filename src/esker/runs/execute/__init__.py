"""Carries out runs: schedules and admits them, starts their tasks and supervises child processes."""
