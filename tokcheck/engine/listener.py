"""A listener follows a run row by row, for a command that needs more than the totals."""

from typing import Protocol

from tokcheck.core.finding import Finding
from tokcheck.core.rule import Place
from tokcheck.engine.process import ChunkResult


class Listener(Protocol):
    def merged(self, result: ChunkResult, before: Place, accepted: list[Finding]) -> None:
        """Take the next chunk, and those of its findings that the baseline accepts.

        If the run starts again with another tokenizer engine, each chunk comes again.
        """

    def found(self, file: int, finding: Finding) -> None:
        """Take a finding at a row that only the whole file or dataset could show. None is left out."""
