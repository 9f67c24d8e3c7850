"""The formats that hold rows, a file for each."""
