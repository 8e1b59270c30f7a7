"""Carries out runs: admits them, starts their tasks and supervises child processes."""
