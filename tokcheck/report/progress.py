"""Show the progress of a run on standard error."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tokcheck.report.visible import visible

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 0.5


class TerminalObserver(ExitStack):
    """Show a bar once the work has proved slow: on a terminal, or wherever a script asks for it."""

    def __init__(self, is_asked_for: bool = False) -> None:
        super().__init__()
        self._is_shown = is_asked_for or sys.stderr.isatty()
        self._started = time.monotonic()
        self._progress: Progress | None = None
        self._activity, self._done = "", 0
        self._total: int | None = 0

    def resolving(self, model: str) -> None:
        if self._is_shown:
            self.notice(f"Loading {model} through transformers. Later runs use a cache.")

    def notice(self, message: str) -> None:
        self._clear()
        print(visible(message), file=sys.stderr)

    def begin(self, activity: str, total: int | None) -> None:
        self._clear()
        self._activity, self._total, self._done = activity, total, 0

    def advance(self, amount: int) -> None:
        self._done += amount
        is_unfinished = self._total is None or self._done < self._total
        if self._is_shown and is_unfinished and time.monotonic() - self._started > _PATIENCE_SECONDS:
            self._progress = self._progress or self._start_bar()
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=self._done, refresh=True)

    def _start_bar(self) -> "Progress":
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        # No refresh thread: a process with threads cannot fork safely.
        progress = Progress(
            console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
        )
        progress.add_task(escape(visible(self._activity)), total=self._total)
        return self.enter_context(progress)

    def _clear(self) -> None:
        self.close()
        self._progress = None
