"""Hubs: each dataset's log, the commit, the compatibility check, the backends, and the reader's cache and lockfile."""
