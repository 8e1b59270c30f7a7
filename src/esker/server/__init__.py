"""The hub server, its accounts and the catalog."""
