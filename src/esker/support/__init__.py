"""What every layer needs: errors, events, files, masking, retries, database connections and the user's identity."""
