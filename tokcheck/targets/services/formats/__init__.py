"""Each module here is one service's upload format."""
