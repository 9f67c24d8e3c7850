"""Every layer shares these records and settings."""
