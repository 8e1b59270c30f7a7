"""What every layer needs: errors, events, local files, masking and threads."""
