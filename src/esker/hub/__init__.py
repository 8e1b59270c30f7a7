"""The hub's log, commits, the verified cache and the lock."""
