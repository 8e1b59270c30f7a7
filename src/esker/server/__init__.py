"""The hub server: accounts, uploads, the catalog and the HTTP routes."""
