"""These helpers relate a violation to the fields of its row."""

from tokcheck.core.example import Field
from tokcheck.core.finding import excerpt_at
from tokcheck.core.row import Row
from tokcheck.core.rule import Violation


def in_field(message: str, row: Row, field: Field, start: int, end: int) -> Violation:
    """Make a violation that quotes this stretch of a field."""
    return Violation(message, row, field.path, excerpt_at(field.text, start, end))


def is_trained(violation: Violation) -> bool:
    """Tell whether the violation lies in a part of its row that reaches the model."""
    assert isinstance(violation.at, Row)
    fields = violation.at.example.fields if violation.at.example else ()
    return any(violation.path[: len(field.path)] == field.path for field in fields)
