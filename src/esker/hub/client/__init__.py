"""The reading side: resolves references through the lockfile, the verified cache and the hub."""
