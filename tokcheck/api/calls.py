"""Run `lint` and `prepare` from a script. docs/reference/python.md is the manual."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tokcheck.api.arguments import parse_call, with_argument_names
from tokcheck.api.report import Report
from tokcheck.commands import lint as linting
from tokcheck.commands import prepare as preparing
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import fixes_for
from tokcheck.core.process import libraries_quiet
from tokcheck.engine.observer import Observer, SilentObserver
from tokcheck.report.progress import TerminalObserver
from tokcheck.report.summary.verdict import require_inputs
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
    settings["from_config"] = from_config
    with library_call(progress) as (scratch, observer):
        paths, configuration, inputs = parse_call(data, settings, scratch, must_keep=False)
        outcome = linting.lint(paths, configuration, observer, inputs)
    require_inputs(outcome)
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
    for name in settings.keys() & {"output_format", "baseline"}:
        raise TypeError(f'Unexpected argument "{name}".')
    settings |= {"model": model, "tokenizer": tokenizer, "max_length": max_length, "eval": eval}
    settings["output_format"] = "arrow"
    with library_call(progress) as (scratch, observer):
        from tokcheck.api.decoding import load_decoded

        paths, configuration, inputs = parse_call(data, settings, scratch, must_keep=True)
        job = configuration.for_trainer(inputs.training.settings) if inputs.training else configuration
        own = job.settings_for(Path(paths[0] if paths else "data"))
        export = export_for(target := target_for(own), own)
        if not export.is_dataset or export.format != "arrow":
            raise TokcheckError(
                f"{target.label} needs a file, not a Dataset: run `tokcheck prepare` to write one."
            )
        folder, fixes = Path(output or scratch / "prepared"), fixes_for(unsafe) if fix else frozenset()
        outcome = preparing.prepare(paths, configuration, observer, folder, fixes, overwrite, inputs)
        require_inputs(outcome)
        assert outcome.written is not None
        written = replace(outcome.written, is_in_memory=not output)
        rejects = (
            written.rejects.absolute().read_bytes if output else partial(bytes, written.rejects.read_bytes())
        )
        report = Report(replace(outcome, written=written), rejects)
        if not report.passed:
            report.raise_for_errors()
        return Prepared(load_decoded(folder, written, is_in_memory=not output), report)


@contextmanager
def library_call(progress: bool) -> Iterator[tuple[Path, Observer]]:
    """Lend a scratch folder and an observer, with the libraries quiet and errors worded for a script."""
    with (
        libraries_quiet(),
        tempfile.TemporaryDirectory(prefix="tokcheck-") as scratch,
        TerminalObserver(is_asked_for=True) if progress else SilentObserver() as observer,
    ):
        try:
            yield Path(scratch), observer
        except TokcheckError as error:
            error.args = (with_argument_names(str(error)),)
            raise
