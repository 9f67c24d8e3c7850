"""The rules, how they are declared, and what they share."""
