"""Users, organisations, tokens, permissions and rate limits."""
