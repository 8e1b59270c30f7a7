"""A push: its inputs, preflight, build, outputs and release."""
