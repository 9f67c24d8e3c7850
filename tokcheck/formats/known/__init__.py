"""Each module here declares row formats, and the catalogue finds them."""
