"""The rows that the catalog shows: pages of them, sorted and filtered, and all of them as CSV."""
