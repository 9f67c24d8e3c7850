"""What training on a dataset would cost."""
