"""`init` looks at a project's data, and settles what its first config should say."""

import glob
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tokcheck.batch.job import FileJob
from tokcheck.commands.shared import NoRowsError
from tokcheck.commands.stats import stats
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import FileSettings, without_model
from tokcheck.engine.observer import Observer
from tokcheck.engine.planning import planned
from tokcheck.engine.sources import OpenOptions
from tokcheck.io.remote import is_url
from tokcheck.io.sources.discovery import discover, ignored_by_git, looks_like_data
from tokcheck.io.sources.inputs import Inputs
from tokcheck.io.sources.sample import first_rows
from tokcheck.targets.catalogue import export_for, target_for
from tokcheck.targets.pricing.limits import Advice
from tokcheck.tasks.recognizer import recognizer_for

# From this many alike in a folder, a pattern stands for them, and takes in the next one too.
_MANY = 4


@dataclass(frozen=True)
class Found:
    path: str
    shape: str | None
    # Given for a file of no known shape.
    columns: list[str]
    is_held_out: bool
    # --prompt, --answer or --text name columns, and it has none of them.
    is_unmapped: bool


@dataclass(frozen=True)
class Survey:
    settings: FileSettings
    files: list[Found]
    paths: list[str]
    held_out: list[str]
    # Met in a search, and more likely documents or some program's files.
    left_out: list[str]
    advice: Advice | None
    # The config's `discover` and `exclude`.
    searched: list[str]
    excluded: list[str]


def survey(named: Sequence[str], configuration: Configuration, observer: Observer) -> Survey:
    """Describe the named data, or else what the working directory holds."""
    settings = configuration.settings_for(Path("data"))
    if "-" in named:
        raise TokcheckError("A config cannot list standard input: name a file.")
    with planned(named or ["."], configuration, observer, OpenOptions(_bare(settings))) as plan:
        if absent := [job.source.problem for job in plan.files if job.source.problem and named]:
            raise TokcheckError(f"{absent[0].message}.")
        ignored = set() if named else ignored_by_git(Path())
        kept, left_out = [], []
        for job in plan.files:
            if named or (not _is_ignored(job.source.path, ignored) and _looks_like_data(job)):
                kept.append(job)
            else:
                left_out.append(job.source.path)
        unreadable = [job.source.path for job in plan.files if job.source.problem]
        has_training = any(not job.is_held_out and not _is_named_for_testing(job) for job in kept)
        files = [
            _found(job, job.is_held_out or (has_training and _is_named_for_testing(job))) for job in kept
        ]
    trained = [file for file in files if not file.is_held_out]
    if not trained:
        raise TokcheckError(
            f"No training data was found here: name it, as in `tokcheck init {(*left_out, 'data.jsonl')[0]}`."
        )
    advice = None
    # Advice that left some file out could cut its rows.
    countable = (
        [] if any(file.is_unmapped for file in trained) else [file.path for file in trained if file.shape]
    )
    # A service has a limit of its own, and a lower one would only reject rows that it takes.
    if settings.model and countable and export_for(target_for(settings), settings).is_dataset:
        try:
            measured = stats(countable, configuration, observer, None)
            # A trainer of prompts has no max_length, and rows with uncounted media are longer than they seem.
            is_unknown = measured.outcome.has_uncounted_media or measured.outcome.task_name == "rl"
            advice = None if is_unknown else measured.advice
        except NoRowsError as error:
            observer.notice(f"Cannot recommend a max-length. {error}")
    paths, held_out = ([file.path for file in files if file.is_held_out == each] for each in (False, True))
    # A folder or pattern that was named stays one, so that the files which come later are checked too.
    kept_whole = [each if is_url(each) else os.path.relpath(each) for each in named]
    paths = [each for each in kept_whole if each not in held_out] or _with_patterns(paths, held_out)
    searched, excluded = _search_for_later_files(named, unreadable, settings)
    excluded = list(dict.fromkeys(glob.escape(path.partition("[")[0]) for path in excluded))
    return Survey(settings, files, paths, _with_patterns(held_out, []), left_out, advice, searched, excluded)


def _is_ignored(path: str, ignored: set[str]) -> bool:
    file = Path(path.partition("[")[0]).absolute()
    return not ignored.isdisjoint(map(str, (file, *file.parents)))


def _search_for_later_files(
    named: Sequence[str], unreadable: list[str], settings: FileSettings
) -> tuple[list[str], list[str]]:
    """Give the folders in which files that come later belong, and the data there that was not chosen."""
    if not named:
        return ["."], unreadable
    files = [Path(os.path.relpath(each)) for each in named if os.path.isfile(each)]  # noqa: PTH113
    folders = sorted({file.parent.as_posix() for file in files if ".." not in file.parts})
    with tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch:
        inputs = Inputs(lambda path: settings, recognizer_for, Path(scratch))
        chosen = inputs.open([each for each in (*named, *settings.eval) if not is_url(each)])
        others = discover(inputs, replace(settings, discover=tuple(folders)), chosen)
    return folders, [source.path for source, _ in others]


def _bare(settings: FileSettings) -> Callable[[FileSettings], FileSettings]:
    return lambda each: replace(without_model(each), eval=settings.eval)


def _looks_like_data(job: FileJob) -> bool:
    return not job.source.problem and looks_like_data(job.source, recognizer_for(job.context.settings))


def _is_named_for_testing(job: FileJob) -> bool:
    return job.source.is_for_evaluation or job.source.may_be_held_out


def _found(job: FileJob, is_held_out: bool) -> Found:
    rows = [] if job.converter.row_format else first_rows(job.source)[:1]
    columns = [key for row in rows for key in row.record or ()]
    path = job.source.path
    mapping = job.converter.mapping
    is_unmapped = bool(mapping.patterns) and not any(
        mapping.roots(row.record or {}) for row in first_rows(job.source)
    )
    shown = path if "://" in path else os.path.relpath(path)
    return Found(shown, job.converter.name, columns, is_held_out, is_unmapped)


def _with_patterns(paths: list[str], harmless: list[str]) -> list[str]:
    """Put patterns in place of many like paths. One may also match the `harmless` paths."""
    by_pattern: dict[str, list[str]] = {}
    for path in paths:
        pattern = str(Path(glob.escape(str(Path(path).parent)), f"*{Path(path).suffix}"))
        by_pattern.setdefault(pattern, []).append(path)
    written = []
    for pattern, alike in by_pattern.items():
        is_exact = len(alike) >= _MANY and set(glob.glob(pattern)) - set(harmless) == set(alike)  # noqa: PTH207
        written += [pattern] if is_exact else alike
    return sorted(written)
