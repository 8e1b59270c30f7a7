"""The state database: its tables, reads, writes, leases and audit trail."""
