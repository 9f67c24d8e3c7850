"""Open what a run reads: the data that it checks, and the held-out data that it compares with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tokcheck.core.config import Configuration
from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings import Settings
from tokcheck.pipeline.given import Given
from tokcheck.read.inputs import Inputs
from tokcheck.read.source import Source
from tokcheck.trainers.job import Feed, TrainingJob

Fed = tuple[Source, Settings, Feed | None]


@dataclass(frozen=True)
class Opened:
    checked: list[Fed]
    held_out: list[Fed]
    passed_over: tuple[str, ...]


def open_sources(
    paths: Sequence[str],
    configuration: Configuration,
    adjust: Callable[[Settings], Settings],
    given: Given,
    scratch: Path,
    preparing: bool,
) -> Opened:
    def settled(source: Source, settings: Settings) -> Settings:
        """In `prepare`, the target says where the rows go next."""
        return (
            adjust(source.prepared.at_its_service(settings))
            if source.prepared and not preparing
            else settings
        )

    if given.training:
        opened = _of_trainer(
            paths, configuration, given.training, partial(Inputs, scratch=scratch, in_memory=given.sources)
        )
    else:
        inputs = Inputs(lambda path: adjust(configuration.settings_for(path)), scratch, given.sources)
        # First, so that a held-out file in a folder that is being checked is not taken for training data.
        held_out = inputs.open(inputs.configured(_first_place(paths)).eval, takes_split=False)
        checked = inputs.open(paths)
        opened = Opened(
            [(source, settled(source, settings), None) for source, settings in checked],
            [(*each, None) for each in held_out],
            (*inputs.passed_over,),
        )
    if not opened.checked and opened.held_out:
        raise TokcheckError("Every file is also named by --eval, so there is no training data to check.")
    problems = (source.problem for source, _, _ in opened.checked)
    absent = [problem.message for problem in problems if problem and problem.is_absent]
    if len(absent) == len(opened.checked):
        raise TokcheckError(f"{'. '.join(absent) or 'There is nothing to read'}.")
    return opened


def _first_place(paths: Sequence[str]) -> Path:
    """Where the settings of the run as a whole are looked for."""
    first = Path(paths[0])
    return first / "data" if first.is_dir() else first


def _of_trainer(
    paths: Sequence[str],
    configuration: Configuration,
    job: TrainingJob,
    inputs_with: Callable[[Callable[[Path], Settings]], Inputs],
) -> Opened:
    """Each entry is opened apart: a trainer reads a file as often as it is named, even to evaluate on it."""
    passed_over: list[str] = []

    def opened(feeds: Sequence[Feed]) -> list[Fed]:
        found: list[Fed] = []
        for feed in feeds:
            inputs = inputs_with(configuration.for_trainer(job.settings | feed.settings).settings_for)
            found += ((*each, feed) for each in inputs.open(feed.paths, takes_split=not feed.is_held_out))
            passed_over.extend(inputs.passed_over)
        return found

    trained = [feed for feed in job.feeds if not feed.is_held_out]
    like = trained[0].for_other_files()
    checked = opened([replace(like, paths=tuple(paths))] if paths else trained)
    held_out = opened(
        [feed for feed in job.feeds if feed.is_held_out and "eval" not in configuration.explicit]
    )
    # The trainer never reads tokcheck's own held-out paths, so they need not suit it.
    own = inputs_with(configuration.settings_for).open(checked[0][1].eval if checked else (), False)
    known = {source.path for source, _, _ in held_out}
    held_out += ((source, settings, None) for source, settings in own if source.path not in known)
    return Opened(checked, held_out, tuple(passed_over))
