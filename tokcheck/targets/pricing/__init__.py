"""These modules estimate what a job costs."""
