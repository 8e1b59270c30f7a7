"""What the hub.gc and hub.verify commands do to a hub."""
