"""The HTML report is made of these parts: a template, styles, a script, charts and sample rows."""
