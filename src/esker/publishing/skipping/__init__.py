"""Skips a build when nothing that it depends on has changed."""
