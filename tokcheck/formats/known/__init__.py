"""Each module here declares row formats, which the catalogue lists."""
