"""Write the Python that makes one of TRL's trainers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tokcheck.batch.context import FileContext
from tokcheck.commands.outcome import Outcome, Written
from tokcheck.commands.vocab.folder import recorded_base
from tokcheck.dataset.packing import usual_room
from tokcheck.formats.known.prompts import PromptColumns
from tokcheck.model.model import Model
from tokcheck.report.code.adapter import adapted_model, adapted_vision_model, tokenizer_lines
from tokcheck.report.code.parts import Code, call, dataset_arguments, literal, revision_argument
from tokcheck.targets.pricing.limits import smallest_limit_for


def trl_code(outcome: Outcome, written: Written, model: Model) -> Code:
    context, method = outcome.files[0].context, written.task.method
    has_images = context.reads_images and "images" in written.columns
    setup, arguments, options = (_with_processor if has_images else _with_tokenizer)(written, context, model)
    code = setup.lines
    if (
        "messages" in written.columns
        and "labels" not in written.columns
        and context.settings.train_on != "all"
    ):
        code.append("# With no labels, TRL trains on every turn unless assistant_only_loss=True.")
    limits = [f"max_length={limit_to_print(outcome)}"]
    if written.packing:
        code.append(
            "# The rows are packed, and seq_lengths keeps their sequences apart. Leave packing=False."
        )
    elif context.settings.run.packing:
        limits.append("packing=True")
    if context.completion_limit:
        limits = _generation(context, has_eval=len(written.splits) > 1)
        code += _reward(outcome)
        arguments.append("reward_funcs=reward")
    if (revision := context.settings.revision) and arguments[0] != "model":
        options.append(f'model_init_kwargs={{"revision": {literal(revision)}}}')
    code += call(f"args = {method}Config", '"checkpoints"', *limits, *options)
    code += call(
        f"trainer = {method}Trainer", arguments[0], "args=args", *dataset_arguments(written), *arguments[1:]
    )
    return Code([*setup.imports, f"from trl import {method}Config, {method}Trainer"], code)


class _Setup(NamedTuple):
    """This code comes before the trainer, and gives arguments to it and options to its config."""

    code: Code
    # The first is the model.
    arguments: list[str]
    options: list[str]


def _with_tokenizer(written: Written, context: FileContext, model: Model) -> _Setup:
    if model.base.adapter:
        imports, loads = adapted_model(model, "AutoModelForCausalLM")
        imports.append("from transformers import AutoModelForCausalLM, AutoTokenizer")
        code = [*tokenizer_lines(model.training), *_template_line("tokenizer", context), *loads]
        return _Setup(Code(imports, code), ["model", "processing_class=tokenizer"], [])
    settings, rows, weights = context.settings, model.config.embedding_rows, _weights_for(model.name)
    must_grow = weights != model.name or bool(rows and settings.tokenizer and model.vocabulary_size > rows)
    if not (must_grow or settings.tokenizer or settings.chat_template):
        return _Setup(Code([], []), [literal(model.name)], [])
    imports = [f"from transformers import {'AutoModelForCausalLM, ' * must_grow}AutoTokenizer"]
    # --revision is the model's, and says nothing of another tokenizer.
    revision = revision_argument(context) if settings.tokenizer in (None, model.name) else ""
    code = call("tokenizer = AutoTokenizer.from_pretrained", literal(model.training.reference.name), revision)
    code += _template_line("tokenizer", context)
    if must_grow:
        # As TRL would load it. In the checkpoint's own half precision, the new rows would hardly move.
        loader = "model = AutoModelForCausalLM.from_pretrained"
        code += call(loader, literal(weights), revision_argument(context), 'dtype="float32"')
        code.append(
            "model.resize_token_embeddings(len(tokenizer))  # Train the new rows: LoRA alone does not."
        )
    return _Setup(
        Code(imports, code), ["model" if must_grow else literal(model.name), "processing_class=tokenizer"], []
    )


def _with_processor(written: Written, context: FileContext, model: Model) -> _Setup:
    imports = [
        "from transformers import AutoProcessor" + ", AutoTokenizer" * bool(context.settings.tokenizer)
    ]
    code = call("processor = AutoProcessor.from_pretrained", literal(model.name), revision_argument(context))
    if tokenizer := context.settings.tokenizer:
        code.append(f"processor.tokenizer = AutoTokenizer.from_pretrained({literal(tokenizer)})")
    arguments = [literal(model.name), "processing_class=processor"]
    if model.base.adapter:
        (imports, code), arguments[0] = adapted_vision_model(model), "model"
    code += _template_line("processor", context)
    if "labels" not in written.columns:
        return _Setup(Code(imports, code), arguments, [])
    imports = [
        "import torch",
        *imports,
        "from trl.trainer.sft_trainer import DataCollatorForVisionLanguageModeling",
    ]
    code += [
        "with_pixels = DataCollatorForVisionLanguageModeling(processor)",
        "",
        "def collate(rows):  # On its own, TRL would put loss on the prompts and the images too.",
        '    labels = [torch.tensor(row["labels"]) for row in rows]',
        "    padded = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)",
        '    return {**with_pixels(rows), "labels": padded}',
        "",
    ]
    return _Setup(Code(imports, code), [*arguments, "data_collator=collate"], ["remove_unused_columns=False"])


def _template_line(holder: str, context: FileContext) -> list[str]:
    template = context.settings.chat_template
    return (
        [f'{holder}.chat_template = open({literal(template)}, encoding="utf-8-sig").read()']
        if template
        else []
    )


def _generation(context: FileContext, has_eval: bool) -> list[str]:
    number = context.settings.run.num_generations
    options = [f"max_completion_length={context.completion_limit}", f"num_generations={number}"]
    # The completions of one prompt have to lie in one batch, which has 8 rows by default.
    batches = ("train", "eval")[: 1 + has_eval] if 8 % number else ()
    return options + [f"per_device_{each}_batch_size={number}" for each in batches]


def _reward(outcome: Outcome) -> Iterator[str]:
    """Write a reward function that runs, and shows how one gets the completions and the columns."""
    reading = next(file.converter.reading for file in outcome.files if file.converter.reading)
    assert isinstance(reading, PromptColumns)
    yield ""
    yield "def reward(completions, **columns):  # Only a stand-in: write your own."
    text = 'each[-1]["content"]' if reading.is_chat else "each"
    if not reading.reference_path:
        yield f"    return [-len({text}) / 1000 for each in completions]"
    else:
        key, *steps = (literal(each) if isinstance(each, str) else each for each in reading.reference_path)
        yield "    # If a reference is a worked solution, as in GSM8K, compare only its final answer."
        yield f"    pairs = zip(completions, columns[{key}])"
        wanted = "wanted" + "".join(f"[{each}]" for each in steps)
        yield f"    return [float(str({wanted}) in {text}) for each, wanted in pairs]"
    yield ""


def _weights_for(name: str) -> str:
    """Name the model that has the weights, since `vocab extend` may have saved only a tokenizer."""
    base = None if Path(name, "config.json").exists() else recorded_base(name)
    return _weights_for(base) if base and base != name else name


def limit_to_print(outcome: Outcome) -> int | None:
    """Give the limit that was set, or else the one that `stats` advises for truncating no row."""
    if outcome.written and outcome.written.packing:
        return max(outcome.written.packing.length, outcome.lengths.max if outcome.lengths else 0)
    if outcome.files[0].context.settings.max_length or not outcome.lengths or not outcome.max_length:
        return outcome.max_length
    if outcome.files[0].context.settings.run.packing:  # A trainer packs to its limit.
        return usual_room(outcome.lengths.max, outcome.max_length)
    return min(outcome.max_length, smallest_limit_for(outcome.lengths.max))
