"""Runs: task graphs and task states, with no database. state/ stores runs, and execute/ carries them out."""
