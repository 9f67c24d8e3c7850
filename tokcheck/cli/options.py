"""The flag of each setting, declared once. None stands for "not given", so that a config can apply."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from tokcheck.cli.completion import Completer, choices, rule_names, targets
from tokcheck.core.settings import ReportFormat

Command = Callable[..., None]
# Each has a type and a Typer option.
Flags = dict[str, Any]

_PATHS = "Files (JSON, CSV, Excel, Parquet, Arrow, text, FASTA), folders, globs, URLs, - or hf://datasets/ORG/NAME."
Paths = Annotated[
    list[str] | None, Argument(metavar="PATH", help=f"{_PATHS} Default: `paths` in the config.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A config file in place of the nearest one.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a folder that tokcheck wrote.")]
Unsafe = Annotated[bool, Option("--unsafe", help="Apply the unsafe fixes too.")]


def _flag(metavar: str, help: str, *names: str, kind: Any = str, values: Completer | None = None) -> Any:
    values = values or (
        choices(*metavar.split("|")) if re.fullmatch(r"\w+(\|\w+)+", metavar) and metavar.islower() else None
    )
    return Annotated[kind | None, Option(*names, metavar=metavar, help=help, autocompletion=values)]


def _switch(name: str, help: str) -> Any:
    return Annotated[bool | None, Option(name, help=help)]


def only(group: Flags, *names: str) -> Flags:
    return {name: group[name] for name in names}


MODEL: Flags = {
    "model": _flag("NAME", "Base model: a Hub id, a folder, or a service's model.", "--model", "-m"),
    "revision": _flag("REV", "Branch, tag or commit of the model."),
    "tokenizer": _flag("NAME", "The tokenizer that training will use, if not the model's own."),
    "chat_template": _flag("FILE", "A Jinja template in place of the model's."),
    "max_length": _flag("N", "The trainer's limit in tokens. Default: the context window.", kind=int),
    "target": _flag(
        "NAME",
        "trl (default), transformers, openai, azure, together, fireworks, vertex, bedrock, tinker.",
        values=targets,
    ),
    "train_on": _flag("assistant|last|all", "Which turns carry loss. Default: assistant."),
    "trust_remote_code": _switch(
        "--trust-remote-code", "Let the model's repository run its own tokenizer code."
    ),
}
TOKENIZER = only(MODEL, "model", "revision", "tokenizer", "trust_remote_code")
INPUT: Flags = {
    "system": _flag("COLUMN", "The system prompt: a column, a pattern, or the text itself."),
    "prompt": _flag("COLUMN", "The prompt: a column, or a pattern such as 'Q: {question}'."),
    "answer": _flag("COLUMN", "The answer: a column or a pattern."),
    "text": _flag("COLUMN", "Plain text to train on: a column or a pattern."),
    "text_unit": _flag(
        "line|paragraph|file", "A row of a text file. Default: line, or paragraph for Markdown."
    ),
    "encoding": _flag("NAME", "Of a text file, such as cp1250. Default: detected."),
    "split": _flag("NAME", "One split of a dataset, or one sheet. Default: all."),
    "subset": _flag("NAME", "The subset (config) of a Hub dataset."),
}
RULES: Flags = {
    "eval": _flag(
        "PATH", "Held-out data, to check for leakage or to measure on; repeatable.", kind=list[str]
    ),
    "select": _flag(
        "RULES", "Run only these rule ids or families, comma-separated.", kind=list[str], values=rule_names
    ),
    "extend_select": _flag(
        "RULES", "Run these as well, such as content/personal-data.", kind=list[str], values=rule_names
    ),
    "ignore": _flag("RULES", "Leave out these rule ids or families.", kind=list[str], values=rule_names),
}
GLOSSARY: Flags = {"terms": _flag("FILE", "A glossary, with a term on each line.")}
THRESHOLDS: Flags = {
    "min_pieces": _flag("N", "The fewest pieces of a term that is listed. Default: 3.", kind=int),
    "min_occurrences": _flag("N", "The fewest occurrences. Default: 5, or 2 in under 100 rows.", kind=int),
    "min_rows": _flag("N", "The fewest rows. Default: 2, or 1 in under 100 rows.", kind=int),
}
FAIL_ON: Flags = {"fail_on": _flag("error|warning|never", "What fails the run. Default: error.")}
BASELINE: Flags = {"baseline": _flag("FILE", "Accept the findings that this baseline records.")}
FINDINGS: Flags = {
    "format": _flag(
        "NAME",
        f"Of the report: {', '.join(get_args(ReportFormat))}. Default: text.",
        values=choices(*get_args(ReportFormat)),
    ),
    "fail_on_skip": _switch("--fail-on-skip", "Fail when a check could not run."),
    "max_findings": _flag("N", "Findings listed for each rule; 0 for all.", kind=int),
}
DATASET: Flags = {
    "overlong": _flag(
        "drop|truncate|split", "For rows over the limit. Default: split plain text, drop the rest."
    ),
    "overlap": _flag(
        "N", "Tokens that a piece of split text repeats of the one before. Default: 0.", kind=int
    ),
    "output_format": _flag("arrow|parquet|jsonl", "Default: arrow, or the file that a hosted service takes."),
    "columns": _flag(
        "both|text|tokens", "Write the cleaned text, its ids and labels, or both. Default: both."
    ),
    "test_size": _flag("N|SHARE", "Hold out a test split that shares no prompt, such as 200 or 5%."),
    "seed": _flag("N", "Chooses the test split. Default: 0.", kind=int),
    "max_rejected": _flag("N|SHARE", "Write no dataset when more rows are rejected. Default: 50%."),
}
BATCH: Flags = {"batch_size": _flag("N", "Rows in a batch, for the padding. Default: 8.", kind=int)}
COST: Flags = {
    "epochs": _flag("N", "Epochs, for the cost. Default: the service's own, or 1.", kind=float),
    "method": _flag("lora|full", "How the model is tuned. Default: lora."),
    "price_per_million": _flag(
        "USD", "Price of a million training tokens, in place of any other.", kind=float
    ),
    "gpu": _flag("NAME", "Train on your own GPUs of this kind, such as h100 or 4090."),
    "gpus": _flag("N", "How many of them. Default: 1.", kind=int),
    "price_per_hour": _flag("USD", "Price of one of them for an hour.", kind=float),
    "params": _flag("SIZE", "The model's parameters, such as 8B. Default: from its files."),
    "packing": _switch("--packing/--no-packing", "Whether rows are packed. Default: as the target does."),
    **BATCH,
}
BUDGET: Flags = {"budget": _flag("USD", "Fail when the estimate is above this.", kind=float)}
INFERENCE: Flags = {
    "input_price": _flag("USD", "Price of a million prompt tokens at inference.", kind=float),
    "output_price": _flag("USD", "Price of a million answer tokens at inference.", kind=float),
}
WORK: Flags = {
    "jobs": _flag("N", "Worker processes. Default: all usable cores.", "--jobs", "-j", kind=int),
    "engine": _flag("auto|fast|reference", "Tokenizer engine. All give the same ids. Default: auto."),
}
CLUSTER: Flags = {
    "executor": _flag("local|ray", "Where the work runs. Default: local, or ray with --ray-address."),
    "ray_address": _flag("ADDRESS", "The head of a Ray cluster. Default: the one that is running here."),
}
_ALWAYS: Flags = {"format": _flag("text|json", "Report format. Default: text."), "config": Config}


def with_flags(*groups: Flags, is_configured: bool = True) -> Callable[[Command], Command]:
    """Put these, --format and --config in place of a command's **flags, where Typer will see them."""

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        flags = {name: annotation for group in groups for name, annotation in group.items()}
        if is_configured:
            flags |= {name: each for name, each in _ALWAYS.items() if name not in flags}
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
        ]
        command.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
        return command

    return declare
