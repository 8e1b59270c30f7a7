"""The state database: its tables, reads, writes, leases and audit trail, and the views of a stored run."""
