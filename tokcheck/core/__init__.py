"""The records and settings that every layer shares."""
