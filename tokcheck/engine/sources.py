"""Open what a run reads: the data that it checks, and the held-out data that it compares with."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from tokcheck.analysis.dedup.digests import MEDIA_COLUMNS
from tokcheck.core.errors import TokcheckError
from tokcheck.core.keys import spelling
from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.settings.merging import run_settings
from tokcheck.engine.inputs import InMemoryInputs
from tokcheck.io.source import Source, why_absent
from tokcheck.io.sources.discovery import discover
from tokcheck.io.sources.inputs import Inputs
from tokcheck.io.sources.source_splits import with_splits
from tokcheck.io.sources.split_names import TRAIN
from tokcheck.io.sources.unread import Unread
from tokcheck.targets.catalogue import at_its_service
from tokcheck.targets.trainers.job import TrainerDataset, TrainingJob
from tokcheck.tasks.detection import EVERY_NAME
from tokcheck.tasks.recognizer import recognizer_for

OpenSource = tuple[Source, FileSettings, TrainerDataset | None]


@dataclass(frozen=True)
class OpenOptions:
    """A command says with these how its paths are to be opened."""

    adjust: Callable[[FileSettings], FileSettings] = lambda settings: settings
    # The rows will be written anew, for the target that the settings name.
    rewrites: bool = False
    # With no path named, the config's `discover` folders are searched too.
    discovers: bool = False
    # The splits of a JSON file are one source.
    keeps_files_whole: bool = False
    # Where no model is named, a prepared folder is read with the one that it was prepared for.
    takes_prepared_model: bool = False


@dataclass(frozen=True)
class Opened:
    checked: list[OpenSource]
    held_out: list[OpenSource]
    passed_over: tuple[str, ...]
    unread: tuple[Unread, ...]


def open_sources(
    paths: Sequence[str],
    configuration: Configuration,
    options: OpenOptions,
    in_memory: InMemoryInputs,
    scratch: Path,
) -> Opened:
    """Open the paths, or the data of a trainer's config. The result does not depend on their order."""
    if in_memory.training:
        opened = _of_trainer(
            paths,
            configuration,
            in_memory.training,
            partial(
                Inputs,
                recognize=recognizer_for,
                scratch=scratch,
                in_memory=in_memory.sources,
                reads_documents=False,
            ),
            options.rewrites,
        )
    else:
        inputs = Inputs(
            lambda path: options.adjust(configuration.settings_for(path)),
            recognizer_for,
            scratch,
            in_memory.sources,
        )
        # First, so that a held-out file in a folder that is being checked is not taken for training data.
        evals = (each for path in paths for each in inputs.configured(_first_place(path)).eval)
        held_out = inputs.open(list(dict.fromkeys(evals)), takes_split=False)
        inputs.keeps_files_whole = options.keeps_files_whole
        checked = inputs.open(paths)
        if options.discovers and configuration.lists_the_paths:
            checked += discover(inputs, configuration.settings_for(Path("data")), checked)
        if not options.rewrites:  # Otherwise the target says where the rows go next.
            checked = [(source, _as_prepared(source, settings, options)) for source, settings in checked]
        opened = Opened(
            _in_splits(_as_one_run([(*each, None) for each in checked]), paths),
            [(*each, None) for each in held_out],
            (*inputs.passed_over,),
            (*inputs.still_unread(),),
        )
    if not opened.checked and opened.held_out:
        raise TokcheckError("Every file is also named by --eval, so there is no training data to check.")
    absent = why_absent(source for source, _, _ in opened.checked)
    if len(absent) == len(opened.checked):
        raise TokcheckError(f"{'. '.join(absent) or 'There is nothing to read'}.")
    return replace(
        opened, checked=list(map(_sparing, opened.checked)), held_out=list(map(_sparing, opened.held_out))
    )


def _as_prepared(source: Source, settings: FileSettings, options: OpenOptions) -> FileSettings:
    """Take from a prepared folder's manifest the settings that this command does not need to be given."""
    if not source.prepared:
        return settings
    settings = at_its_service(source.prepared, settings)
    if options.takes_prepared_model and not (settings.model or settings.tokenizer):
        settings = msgspec.structs.replace(settings, **dict(source.prepared.tokenizer_settings))
    return options.adjust(settings)


def _sparing(opened: OpenSource) -> OpenSource:
    """Leave in Arrow the vectors that can be no part of an example."""
    source, settings, dataset = opened
    needed = (*EVERY_NAME, *MEDIA_COLUMNS, *recognizer_for(settings).mapped_columns)
    return (
        replace(source, reader=source.reader.sparing_vectors(frozenset(map(spelling, needed)))),
        settings,
        dataset,
    )


def _first_place(path: str) -> Path:
    """Give the place whose config holds for a path as a whole."""
    return Path(path, "data") if Path(path).is_dir() else Path(path)


def _as_one_run(opened: list[OpenSource]) -> list[OpenSource]:
    if not opened:
        return []
    run = run_settings({source.path: settings.run for source, settings, _ in opened})
    merges = any(settings.merge_splits for _, settings, _ in opened)
    return [
        (source, msgspec.structs.replace(own, run=run, merge_splits=merges), dataset)
        for source, own, dataset in opened
    ]


def _in_splits(opened: list[OpenSource], paths: Sequence[str]) -> list[OpenSource]:
    sources = [source for source, _, _ in opened]
    if any(settings.merge_splits for _, settings, _ in opened):
        sources = [replace(source, split=None) for source in sources]
    else:
        sources = with_splits(sources, paths)
    return [
        (source, settings, dataset) for source, (_, settings, dataset) in zip(sources, opened, strict=True)
    ]


def _of_trainer(
    paths: Sequence[str],
    configuration: Configuration,
    job: TrainingJob,
    inputs_with: Callable[[Callable[[Path], FileSettings]], Inputs],
    rewrites: bool,
) -> Opened:
    """Open each of a trainer's datasets apart, since it reads a file as often as it is named."""
    passed_over: list[str] = []
    unread: list[Unread] = []

    def opened(datasets: Sequence[TrainerDataset]) -> list[OpenSource]:
        found: list[OpenSource] = []
        for dataset in datasets:
            inputs = inputs_with(configuration.for_trainer(job.settings | dataset.settings).settings_for)
            found += (
                (*each, dataset) for each in inputs.open(dataset.paths, takes_split=not dataset.is_held_out)
            )
            passed_over.extend(inputs.passed_over)
            unread.extend(inputs.still_unread())
        return found

    trained = [dataset for dataset in job.datasets if not dataset.is_held_out]
    # A path that the config names too is read as it is there, and any other like the first dataset.
    by_file = {os.path.realpath(path): each for each in reversed(trained) for path in each.paths}
    listed = [
        replace(by_file[real], paths=(path,)) for path in paths if (real := os.path.realpath(path)) in by_file
    ]
    others = tuple(path for path in paths if os.path.realpath(path) not in by_file)
    checked = opened(listed + [replace(trained[0].for_other_files(), paths=others)] * bool(others) or trained)
    held_out = opened(
        [dataset for dataset in job.datasets if dataset.is_held_out and "eval" not in configuration.explicit]
    )
    if rewrites and held_out:  # The output takes the place of all the job's data.
        splits = [TRAIN] * len(checked) + [dataset.split if dataset else TRAIN for _, _, dataset in held_out]
        checked = [
            (replace(each[0], split=split), *each[1:])
            for split, each in zip(splits, checked + held_out, strict=True)
        ]
        held_out = []
    # The trainer never reads tokcheck's own held-out paths, so they need not suit it.
    own = inputs_with(configuration.settings_for).open(checked[0][1].eval if checked else (), False)
    known = {source.path for source, _, _ in held_out}
    held_out += ((source, settings, None) for source, settings in own if source.path not in known)
    return Opened(_as_one_run(checked), held_out, tuple(passed_over), tuple(unread))
