"""The work behind the commands for a pipeline's author, one module for each."""
