"""Task graphs, the state function, the runner and the state database."""
