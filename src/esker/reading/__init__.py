"""The work behind the commands that read published data."""
