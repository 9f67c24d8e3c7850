"""These modules render a conversation into text and loss spans."""
