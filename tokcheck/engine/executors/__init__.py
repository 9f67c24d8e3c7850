"""An executor runs tasks in this process, in workers or on a Ray cluster."""
