"""Preflight, build, publish, diff and trace. The only place where a build meets a hub."""
