"""Receives uploads, checks and profiles their files, and commits them."""
