"""Hubs: each dataset's log, the commit, the compatibility gate, the backends, and the reader's cache and lockfile."""
