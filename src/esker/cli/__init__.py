"""Invoke commands: take arguments, call the API, print. The only code that prints."""
