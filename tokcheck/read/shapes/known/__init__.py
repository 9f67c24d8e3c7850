"""The shapes. Every Shape that a file here declares is tried on the rows."""
