"""The Python that loads a prepared dataset into its trainer."""

import json
from collections.abc import Iterator
from pathlib import Path

from tokcheck.batch.context import FileContext
from tokcheck.commands.outcome import Outcome, Written
from tokcheck.commands.vocab.folder import recorded_base
from tokcheck.io.sources.split_names import is_held_out
from tokcheck.targets.pricing.limits import smallest_limit_for

_WIDTH = 100
_LOADERS = {"parquet": "parquet", "jsonl": "json"}


def loading_lines(outcome: Outcome, written: Written) -> Iterator[str]:
    context, method = outcome.files[0].context, written.method
    model, format = context.model, written.format
    is_divided = len(written.splits) > 1
    is_for_trl = model and model.config.kind == "causal" and context.target.name == "trl"
    weights = _weights_for(model.name) if model else ""
    is_tokenizer = bool(model and weights != model.name)
    has_own_tokenizer = is_for_trl and (
        is_tokenizer or context.settings.tokenizer or context.settings.chat_template
    )

    reads_by_hand = format == "jsonl" and written.misleads_loader
    if reads_by_hand:
        names = ["Dataset", *["DatasetDict"] * is_divided, *["Json"] * bool(written.irregular_columns)]
        yield from ("import json", f"from datasets import {', '.join(names)}")
    else:
        yield f"from datasets import {'load_dataset' if format in _LOADERS else 'load_from_disk'}"
    rows = model and model.config.embedding_rows
    is_larger = is_tokenizer or (
        model and rows and context.settings.tokenizer and model.vocabulary_size > rows
    )
    must_grow = bool(is_for_trl and is_larger)
    imported = f"from transformers import {'AutoModelForCausalLM, ' * must_grow}AutoTokenizer"
    yield from [imported] * bool(has_own_tokenizer)
    yield from [f"from trl import {method}Config, {method}Trainer"] * bool(is_for_trl)
    yield ""
    yield from _exact_reading(written) if reads_by_hand else [f"dataset = {_loading(written, format)}"]
    if not model or not is_for_trl:
        return
    if has_own_tokenizer:
        yield from _tokenizer_lines(context)
    if (
        "messages" in written.columns
        and "labels" not in written.columns
        and context.settings.train_on != "all"
    ):
        yield "# With no labels, TRL trains on every turn unless assistant_only_loss=True."
    revision = context.settings.revision
    pinned = f', model_init_kwargs={{"revision": {_literal(revision)}}}' if revision and not must_grow else ""
    if must_grow:
        at = f", revision={_literal(revision)}" if revision else ""
        # As TRL would load it. In the checkpoint's own half precision, the new rows would hardly move.
        yield f'model = AutoModelForCausalLM.from_pretrained({_literal(weights)}{at}, dtype="float32")'
        yield "model.resize_token_embeddings(len(tokenizer))  # Train the new rows: LoRA alone does not."
    yield f'args = {method}Config("checkpoints", max_length={_max_length(outcome)}{pinned})'
    names = [f"dataset[{_literal(name)}]" for name in _train_and_eval(written)] if is_divided else ["dataset"]
    arguments = [f"{role}_dataset={name}" for role, name in zip(("train", "eval"), names, strict=False)]
    arguments += ["processing_class=tokenizer"] * bool(has_own_tokenizer)
    arguments = ["model" if must_grow else _literal(model.name), "args=args", *arguments]
    if len(line := f"trainer = {method}Trainer({', '.join(arguments)})") <= _WIDTH:
        yield line
    else:
        yield from (f"trainer = {method}Trainer(", *(f"    {each}," for each in arguments), ")")


def _weights_for(name: str) -> str:
    """A folder that `vocab extend` wrote may hold only a tokenizer. Then its base has them."""
    base = None if Path(name, "config.json").exists() else recorded_base(name)
    return _weights_for(base) if base and base != name else name


def _max_length(outcome: Outcome) -> int | None:
    """Unless one was given, the one that `stats` advises for cutting no row."""
    if outcome.files[0].context.settings.max_length or not outcome.lengths or not outcome.max_length:
        return outcome.max_length
    return min(outcome.max_length, smallest_limit_for(outcome.lengths.max))


def _loading(written: Written, format: str) -> str:
    assert written.folder is not None
    if format not in _LOADERS:
        return f"load_from_disk({_literal(written.folder)})"
    ending = ".jsonl" if format == "jsonl" else "-*.parquet"
    files = {split: _literal(written.folder / f"{split}{ending}") for split in written.splits}
    if len(files) == 1:
        return f'load_dataset("{_LOADERS[format]}", data_files={next(iter(files.values()))}, split="train")'
    by_split = ", ".join(f"{_literal(split)}: {file}" for split, file in files.items())
    return f'load_dataset("{_LOADERS[format]}", data_files={{{by_split}}})'


def _exact_reading(written: Written) -> Iterator[str]:
    """`load_dataset` guesses the types of JSON Lines, and changes values even when it is told the types."""
    assert written.folder is not None
    irregular = [written.renamed_columns.get(name, name) for name in written.irregular_columns]
    yield "def load(path):  # `load_dataset` would guess the types of these rows, and change or refuse some."
    yield '    rows = [json.loads(line) for line in open(path, "rb")]'
    yield f"    names = [{', '.join(map(_literal, written.columns))}]"
    yield "    columns = {name: [row.get(name) for row in rows] for name in names}"
    for name in map(_literal, irregular):
        yield f"    columns[{name}] = list(map(json.dumps, columns[{name}]))"
    casts = "".join(f".cast_column({_literal(name)}, Json())" for name in irregular)
    yield from (f"    return Dataset.from_dict(columns){casts}", "")
    loads = {split: f"load({_literal(written.folder / f'{split}.jsonl')})" for split in written.splits}
    by_split = ", ".join(f"{_literal(split)}: {load}" for split, load in loads.items())
    yield (
        f"dataset = DatasetDict({{{by_split}}})"
        if len(loads) > 1
        else f"dataset = {next(iter(loads.values()))}"
    )


def _train_and_eval(written: Written) -> list[str]:
    """A test split is kept for the end where there is another to evaluate on during training."""
    first, *others = written.splits
    return [first, *sorted(filter(is_held_out, others), key=lambda name: name.startswith("test"))]


def _tokenizer_lines(context: FileContext) -> Iterator[str]:
    assert context.model is not None
    yield f"tokenizer = AutoTokenizer.from_pretrained({_literal(context.model.training.reference.name)})"
    if template := context.settings.chat_template:
        yield f'tokenizer.chat_template = open({_literal(template)}, encoding="utf-8-sig").read()'


def _literal(text: str | Path) -> str:
    return json.dumps(str(text), ensure_ascii=False)
