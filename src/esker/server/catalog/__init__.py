"""The pages that show a hub to people, served live or written as a static site."""
