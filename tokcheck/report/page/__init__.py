"""The parts of the HTML report: its template, styles and script, its charts and its sample rows."""
