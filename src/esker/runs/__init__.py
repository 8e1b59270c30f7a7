"""Runs: task graphs, task states and the schedule. state/ stores runs, and execute/ carries them out."""
