"""These modules load the base model, render its template, and give its ids and loss."""
