"""Take one file through `fix`: from its spilled revisions to a draft, and from there into its place."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tokcheck.batch.job import FileJob
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.layout import REJECTS
from tokcheck.core.rule import Place
from tokcheck.core.wording import storable
from tokcheck.dataset.inplace.hunks import Hunk, removal_hunk
from tokcheck.dataset.inplace.revise import Contents, Revision, SpillRevisions
from tokcheck.dataset.rejects import reject_line
from tokcheck.dataset.spill import read_entries
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import replace_source
from tokcheck.engine.run import RunResult
from tokcheck.io.compression import DamagedError
from tokcheck.io.forms import form_of
from tokcheck.io.writers.atomic import draft_in, replace_file, seal
from tokcheck.io.writers.inplace.draft import find_writer, write_draft
from tokcheck.io.writers.inplace.patches import Patch, editor_for


class CannotRewriteError(Exception):
    """The file stays as it is. The message says why, as a clause."""


class Rewrite(ExitStack):
    """A rewrite is one file's next version. Leaving it as a context manager removes its drafts."""

    def __init__(self, run: RunResult, index: int, is_diff: bool) -> None:
        """Begin with the file at this position in the run."""
        super().__init__()
        self._run, self._index, self._is_diff = run, index, is_diff
        self._job, self.revised = run.files[index].job, run.files[index].total(SpillRevisions)
        self._source = self._job.source
        editor = editor_for(self._source.reader)
        assert editor is not None
        self._editor = editor
        self.path = self._source.path
        self.file = Path(self.path).resolve()  # A link stays one, and its target is what changes.
        self.rejects = f"{self.path}.{REJECTS}"
        self.rows_changed = 0
        self.removed: list[int] = []
        self.edits_by_rule: Counter[str] = Counter()
        self.edits: list[tuple[str, Place | None, Hunk]] = []

    @property
    def is_wanted(self) -> bool:
        may_remove = "unsafe" in self._job.fixes and any(file == self._index for file, _ in self._run.dropped)
        return self.revised.has_edits or may_remove or self._converts

    @property
    def _converts(self) -> bool:
        return self._source.stream.encoding.codec != "utf-8" and "file/encoding" in self._job.reported

    def write(self, observer: Observer) -> None:
        """Write the draft. Raises CannotRewriteError."""
        if not self._is_diff and not os.access(self.file, os.W_OK):
            raise TokcheckError(f"Cannot fix {self.path}: it is read-only. --diff shows what would change.")
        codec = self._source.stream.encoding.codec
        if self._converts:
            self.edits_by_rule["file/encoding"] += 1
            self._show(None, Hunk(None, ["file/encoding"], ["", codec, ""], ["", "utf-8", ""]))
        try:
            self._draft, self._rejects_draft = map(self._draft_for, (self.file, Path(self.rejects)))
            with self._rejects_draft.open("wb") as rejects:
                self._copy_earlier_rejects(rejects)
                patches = self._patches(rejects, observer)
                if self._editor.is_scattered:
                    patches = iter(sorted(patches, key=lambda patch: patch.at))
                write_draft(self._draft, self._source, self._editor, patches, self._converts)
            seal(self._draft)
            seal(self._rejects_draft)
        except DamagedError as error:
            raise CannotRewriteError(f"{error}, and the rest of the file would be lost") from None
        except UnicodeError:
            raise CannotRewriteError(
                f"converting it from {codec} and back would change some of its characters"
            ) from None
        except OSError as error:
            raise TokcheckError(
                f"Cannot write {self.path}: {os_cause(error)}. No file was changed."
            ) from None

    def _draft_for(self, file: Path) -> Path:
        """Place a draft on the file's own file system, so that publishing is a rename."""
        is_kept = not self._is_diff and (file == self.file or "unsafe" in self._job.fixes)
        return self.enter_context(draft_in(file.absolute().parent if is_kept else None))

    def _copy_earlier_rejects(self, rejects: BinaryIO) -> None:
        if "unsafe" in self._job.fixes and Path(self.rejects).exists():
            with Path(self.rejects).open("rb") as earlier:
                rejects.writelines(line.removesuffix(b"\n") + b"\n" for line in earlier)

    def _patches(self, rejects: BinaryIO, observer: Observer) -> Iterator[Patch]:
        dropped = self._run.dropped if "unsafe" in self._job.fixes else {}
        form = form_of(self._source)
        for spill in self.revised.spills:
            for row in read_entries(spill, list[Revision]):
                place = Place(row.number, row.line).after(spill.before)
                if reasons := dropped.get((self._index, place.row)):
                    rejects.write(reject_line(storable(self.path), place, row.raw, reasons, form))
                    row.fixes = [reason.rule for reason in reasons]
                    row.hunks = [removal_hunk(row.raw, row.fixes)] if self._is_diff else []
                    self.removed.append(place.row)
                elif row.fixes:
                    self.rows_changed += 1
                else:
                    continue
                self.edits_by_rule.update(row.fixes)
                for hunk in row.hunks:
                    self._show(place, hunk)
                for patch in row.patches:
                    yield Patch(
                        patch.at + spill.before.line, patch.old, None if reasons else patch.new, patch.lead
                    )
            spill.path.unlink()
            observer.advance(1)

    def _show(self, place: Place | None, hunk: Hunk) -> None:
        if self._is_diff:
            self.edits.append((self.path, place, hunk))

    def job(self, original: FileJob) -> FileJob:
        """Give a job that lints the draft under the file's name."""
        return replace_source(original, self._draft).collecting(Contents())

    def first_misread_row(self, of_drafts: RunResult) -> int | None:
        numbers = np.delete(
            np.arange(1, len(self._run.files[self._index].rows) + 1), np.array(self.removed, int) - 1
        )
        meant = np.concatenate([np.zeros(0, np.uint64), *self.revised.contents])[numbers - 1]
        read = of_drafts.files[self._index].total(Contents).array
        both = min(len(meant), len(read))
        differing = np.flatnonzero(meant[:both] != read[:both])
        if len(differing):
            return int(numbers[differing[0]])
        return None if len(meant) == len(read) else int(numbers[both - 1]) + 1 if both else 1

    def require_no_writer(self) -> None:
        if writer := find_writer(self.file):
            raise TokcheckError(
                f"Cannot fix {self.path}: {writer} has it open for writing, and its later rows would be "
                "lost. No file was changed. Run it again when the file is complete."
            )

    def publish(self) -> None:
        try:
            # The rejects first: if nothing follows, a row is in both files, and never in neither.
            if self.removed:
                replace_file(self._rejects_draft, Path(self.rejects), like=self.file)
            replace_file(self._draft, self.file, like=self.file)
        except OSError as error:
            raise TokcheckError(f"Cannot replace {self.path}: {os_cause(error)}.") from None
