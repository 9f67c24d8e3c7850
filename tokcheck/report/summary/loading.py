"""Write the Python that loads a prepared dataset into its trainer."""

import json
from collections.abc import Iterator
from pathlib import Path

from tokcheck.commands.outcome import Outcome, Written
from tokcheck.commands.vocab.folder import recorded_base
from tokcheck.io.sources.split_names import is_held_out
from tokcheck.model.model import Model
from tokcheck.targets.pricing.limits import smallest_limit_for

_WIDTH = 100
_LOADERS = {"parquet": "parquet", "jsonl": "json"}


def loading_lines(outcome: Outcome, written: Written) -> Iterator[str]:
    context = outcome.files[0].context
    imports, code = _dataset_code(written)
    if context.model and context.model.config.kind == "causal" and context.target.name == "trl":
        trainer_imports, trainer_code = _trainer_code(outcome, written, context.model)
        imports, code = imports + trainer_imports, code + trainer_code
    yield from (*imports, "", *code)


def _dataset_code(written: Written) -> tuple[list[str], list[str]]:
    """Give the imports and the code that make `dataset`."""
    assert written.folder is not None
    if written.format not in _LOADERS:
        return ["from datasets import load_from_disk"], [
            f"dataset = load_from_disk({_literal(written.folder)})"
        ]
    ending = ".jsonl" if written.format == "jsonl" else "-*.parquet"
    files = {split: _literal(written.folder / f"{split}{ending}") for split in written.splits}
    is_divided = len(files) > 1
    if written.format == "jsonl" and written.misleads_loader:
        names = "Dataset" + ", DatasetDict" * is_divided + ", Json" * bool(written.irregular_columns)
        loads = _by_split({split: f"load({file})" for split, file in files.items()})
        last = f"dataset = DatasetDict({loads})" if is_divided else f"dataset = {loads}"
        return ["import json", f"from datasets import {names}"], [*_exact_loader(written), "", last]
    data_files = _by_split(files) + ', split="train"' * (not is_divided)
    code = f'dataset = load_dataset("{_LOADERS[written.format]}", data_files={data_files})'
    return ["from datasets import load_dataset"], [code]


def _by_split(values: dict[str, str]) -> str:
    """Write a dict of the splits' values, or the value itself if there is only one."""
    pairs = ", ".join(f"{_literal(split)}: {value}" for split, value in values.items())
    return f"{{{pairs}}}" if len(values) > 1 else next(iter(values.values()))


def _exact_loader(written: Written) -> Iterator[str]:
    """Write a reader of JSON Lines, since `load_dataset` changes values even when it is told the types."""
    irregular = [_literal(written.renamed_columns.get(name, name)) for name in written.irregular_columns]
    yield "def load(path):  # `load_dataset` would guess the types of these rows, and change or refuse some."
    yield '    rows = [json.loads(line) for line in open(path, "rb")]'
    yield f"    names = [{', '.join(map(_literal, written.columns))}]"
    yield "    columns = {name: [row.get(name) for row in rows] for name in names}"
    yield from (f"    columns[{name}] = list(map(json.dumps, columns[{name}]))" for name in irregular)
    casts = "".join(f".cast_column({name}, Json())" for name in irregular)
    yield f"    return Dataset.from_dict(columns){casts}"


def _trainer_code(outcome: Outcome, written: Written, model: Model) -> tuple[list[str], list[str]]:
    """Give the imports and the code that make a TRL `trainer`."""
    settings, method, weights = outcome.files[0].context.settings, written.method, _weights_for(model.name)
    rows = model.config.embedding_rows
    must_grow = weights != model.name or bool(rows and settings.tokenizer and model.vocabulary_size > rows)
    imports, code = [f"from trl import {method}Config, {method}Trainer"], []
    arguments = ["model" if must_grow else _literal(model.name), "args=args", *_dataset_arguments(written)]
    if must_grow or settings.tokenizer or settings.chat_template:
        imports.insert(0, f"from transformers import {'AutoModelForCausalLM, ' * must_grow}AutoTokenizer")
        code.append(f"tokenizer = AutoTokenizer.from_pretrained({_literal(model.training.reference.name)})")
        arguments.append("processing_class=tokenizer")
    if template := settings.chat_template:
        code.append(f'tokenizer.chat_template = open({_literal(template)}, encoding="utf-8-sig").read()')
    if "messages" in written.columns and "labels" not in written.columns and settings.train_on != "all":
        code.append("# With no labels, TRL trains on every turn unless assistant_only_loss=True.")
    revision = settings.revision and _literal(settings.revision)
    if must_grow:
        at = f", revision={revision}" if revision else ""
        # As TRL would load it. In the checkpoint's own half precision, the new rows would hardly move.
        code.append(f'model = AutoModelForCausalLM.from_pretrained({_literal(weights)}{at}, dtype="float32")')
        code.append(
            "model.resize_token_embeddings(len(tokenizer))  # Train the new rows: LoRA alone does not."
        )
    pinned = f', model_init_kwargs={{"revision": {revision}}}' if revision and not must_grow else ""
    code.append(f'args = {method}Config("checkpoints", max_length={_max_length(outcome)}{pinned})')
    if len(line := f"trainer = {method}Trainer({', '.join(arguments)})") <= _WIDTH:
        return imports, [*code, line]
    return imports, [*code, f"trainer = {method}Trainer(", *(f"    {each}," for each in arguments), ")"]


def _dataset_arguments(written: Written) -> list[str]:
    """Name the splits for the trainer. A test split is kept for the end if another can be evaluated on."""
    first, *others = written.splits
    held_out = sorted(filter(is_held_out, others), key=lambda name: name.startswith("test"))
    splits = [f"dataset[{_literal(name)}]" for name in (first, *held_out)] if others else ["dataset"]
    return [f"{role}_dataset={split}" for role, split in zip(("train", "eval"), splits, strict=False)]


def _weights_for(name: str) -> str:
    """Name the model that has the weights, since `vocab extend` may have saved only a tokenizer."""
    base = None if Path(name, "config.json").exists() else recorded_base(name)
    return _weights_for(base) if base and base != name else name


def _max_length(outcome: Outcome) -> int | None:
    """Give the limit that was set, or else the one that `stats` advises for truncating no row."""
    if outcome.files[0].context.settings.max_length or not outcome.lengths or not outcome.max_length:
        return outcome.max_length
    return min(outcome.max_length, smallest_limit_for(outcome.lengths.max))


def _literal(text: str | Path) -> str:
    return json.dumps(str(text), ensure_ascii=False)
