"""The report as one page, to share or to show in a notebook."""
