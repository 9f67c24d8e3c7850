"""The summary that follows the findings: labelled entries, and the verdict."""
