"""`tokcheck.lint` and `tokcheck.prepare`. docs/python.md is their manual."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tokcheck.api.arguments import in_a_scripts_words, parse_call
from tokcheck.api.report import Report
from tokcheck.commands import lint as linting
from tokcheck.commands import prepare as preparing
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import fixes_for
from tokcheck.core.quiet import libraries_quiet
from tokcheck.engine.observer import Observer
from tokcheck.report.progress import SilentObserver, TerminalObserver
from tokcheck.targets.catalogue import export_for, target_for

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

PathLike: TypeAlias = str | os.PathLike[str]
# Paths, or rows: datasets, Arrow tables and data frames can all be iterated over.
Data: TypeAlias = "PathLike | Iterable[Any] | Dataset"


class Prepared(NamedTuple):
    # A DatasetDict when there are several splits.
    dataset: "Dataset | DatasetDict"
    report: Report


def lint(
    data: "Data | None" = None,
    *,
    model: "PathLike | PreTrainedTokenizerBase | PreTrainedModel | None" = None,
    tokenizer: "PathLike | PreTrainedTokenizerBase | None" = None,
    max_length: int | None = None,
    eval: "Data | None" = None,
    from_config: PathLike | None = None,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Check fine-tuning data, as `tokcheck lint` does.

    `data` and `eval` are paths, a Dataset, DatasetDict or IterableDataset, an Arrow table, a DataFrame or a
    list of dicts. `model` is a name, or a tokenizer as the script has it now. `settings` are the other
    keys of tokcheck.toml, with underscores, and `config` names such a file.

    Findings never raise: see `Report.raise_for_errors`. TokcheckError says that the run could not be made.
    """
    settings |= {"model": model, "tokenizer": tokenizer, "max_length": max_length, "eval": eval}
    with _hosted(progress) as (scratch, observer):
        call = parse_call(data, settings | {"from_config": from_config}, scratch, must_keep=False)
        outcome = linting.lint(call.paths, call.configuration, observer, call.given)
    if outcome.absent:
        raise TokcheckError(f"{'. '.join(outcome.absent)}.")
    return Report(outcome)


def prepare(
    data: "Data | None" = None,
    *,
    model: "PathLike | PreTrainedTokenizerBase | PreTrainedModel | None" = None,
    tokenizer: "PathLike | PreTrainedTokenizerBase | None" = None,
    max_length: int | None = None,
    eval: "Data | None" = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    fix: bool = True,
    unsafe: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Prepared:
    """Clean and tokenize fine-tuning data, as `tokcheck prepare` does, and give the dataset and the report.

    It takes the arguments of `lint`. With `output` the dataset is kept in that folder and read from there.
    Without, it is held in memory. FindingsError says why no dataset could be made.
    """
    if unsafe and not fix:
        raise TokcheckError("fix=False and unsafe=True contradict each other: give one.")
    for name in settings.keys() & {"output_format", "from_config", "baseline"}:
        raise TypeError(f'Unexpected argument "{name}".')
    settings |= {"model": model, "tokenizer": tokenizer, "max_length": max_length, "eval": eval}
    with _hosted(progress) as (scratch, observer):
        from datasets import load_from_disk

        call = parse_call(data, settings | {"output_format": "arrow"}, scratch, must_keep=True)
        own = call.configuration.settings_for(Path(call.paths[0]))
        if not export_for(target := target_for(own), own).is_dataset:
            raise TokcheckError(
                f"{target.label} takes a file, and not a Dataset: `tokcheck prepare` writes it."
            )
        folder, fixes = Path(output or scratch / "prepared"), fixes_for(unsafe) if fix else frozenset()
        outcome = preparing.prepare(
            call.paths, call.configuration, observer, folder, fixes, overwrite, call.given
        )
        if outcome.absent:
            raise TokcheckError(f"{'. '.join(outcome.absent)}.")
        assert outcome.written is not None
        written = replace(outcome.written, is_in_memory=not output)
        rejects = (
            written.rejects.absolute().read_bytes if output else partial(bytes, written.rejects.read_bytes())
        )
        report = Report(replace(outcome, written=written), rejects)
        if not report.passed:
            report.raise_for_errors()
        return Prepared(load_from_disk(str(folder), keep_in_memory=not output), report)


@contextmanager
def _hosted(progress: bool) -> Iterator[tuple[Path, Observer]]:
    with (
        libraries_quiet(),
        tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch,
        TerminalObserver(is_asked_for=True) if progress else SilentObserver() as observer,
    ):
        try:
            yield Path(scratch), observer
        except TokcheckError as error:
            error.args = (in_a_scripts_words(str(error)),)
            raise
