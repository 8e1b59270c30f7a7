"""`review`: what a change to the project would do to its data."""
