"""Write the lines that point a trainer's config, or Unsloth's script, at a prepared dataset."""

from collections.abc import Callable, Iterator

from tokcheck.batch.context import FileContext
from tokcheck.commands.outcome import Outcome, Written
from tokcheck.core.layout import CHAT_TEMPLATE
from tokcheck.io.sources.split_names import evaluation_splits
from tokcheck.model.model import Model
from tokcheck.report.code.parts import Code, call, dataset_arguments, literal, revision_argument
from tokcheck.report.code.trl import limit_to_print


def _axolotl(written: Written, context: FileContext, limit: int | None) -> Iterator[str]:
    settings, folder = context.settings, literal(written.folder or "")
    own = {
        "base_model": settings.model,
        "revision_of_model": settings.revision,
        "tokenizer_config": settings.tokenizer,
    }
    yield from _keys(context, own, has_template_key=True)
    if settings.chat_template and written.serving and written.folder:
        yield "chat_template: jinja  # Axolotl saves this template with the tuned model."
        yield f"chat_template_jinja: {literal(written.folder / CHAT_TEMPLATE)}"
    yield "datasets:  # With no type, Axolotl takes the ids and the labels as they are."
    yield f"  - path: {folder}"
    held_out = evaluation_splits(written.splits)
    if len(written.splits) > 1:
        yield f"    split: {literal(next(iter(written.splits)))}"
    for name in held_out[:1]:
        yield from ("test_datasets:", f"  - path: {folder}", f"    split: {literal(name)}", "val_set_size: 0")
    yield f"sequence_len: {limit}"
    yield from ["sample_packing: true"] * bool(settings.run.packing)


def _llama_factory(written: Written, context: FileContext, limit: int | None) -> Iterator[str]:
    settings = context.settings
    yield from _keys(context, {"model_name_or_path": settings.model, "model_revision": settings.revision})
    yield "stage: sft"
    yield f"tokenized_path: {literal(written.folder or '')}"
    yield "dataset: unread  # It wants a name, and reads only the folder."
    yield "template: empty  # Another may change the tokenizer that it saves with the model."
    yield f"cutoff_len: {limit}"
    if written.packing:
        yield "neat_packing: true  # The rows are packed, and this keeps their sequences apart."
        yield from (f"per_device_{each}_batch_size: 1" for each in ("train", "eval"))


def _mlx(written: Written, context: FileContext, limit: int | None) -> Iterator[str]:
    yield from _keys(context, {"model": context.settings.model})
    yield f"data: {literal(written.folder or '')}"
    yield f"mask_prompt: {str('messages' in written.columns and context.settings.train_on != 'all').lower()}"
    yield from [f"max_seq_length: {limit}"] * bool(limit)


CONFIGS: dict[str, Callable[[Written, FileContext, int | None], Iterator[str]]] = {
    "axolotl": _axolotl,
    "llamafactory": _llama_factory,
    "mlx": _mlx,
}


def _keys(
    context: FileContext, values: dict[str, str | None], has_template_key: bool = False
) -> Iterator[str]:
    """Write the keys that name the model. A config that was read has them already."""
    settings = context.settings
    if context.dataset:
        yield "# Put these in the place of the same keys of your config."
        return
    yield from (f"{key}: {literal(value)}" for key, value in values.items() if value)
    if (settings.chat_template and not has_template_key) or (
        settings.tokenizer and "tokenizer_config" not in values
    ):
        yield "# Name a folder that holds the model with the tokenizer and the template of these rows."


def unsloth_code(outcome: Outcome, written: Written, model: Model) -> Code:
    context, limit = outcome.files[0].context, limit_to_print(outcome)
    own = f"tokenizer_name={literal(name)}" if (name := context.settings.tokenizer) else ""
    packing = ", packing=True" * bool(context.settings.run.packing)
    loader = "model, tokenizer = FastLanguageModel.from_pretrained"
    code = call(loader, literal(model.name), f"max_seq_length={limit}", revision_argument(context), own)
    code += [
        "model = FastLanguageModel.get_peft_model(model)",
        f'args = SFTConfig("checkpoints", max_length={limit}{packing})',
    ]
    code.append("# The rows have their labels, so do not call train_on_responses_only.")
    code += call(
        "trainer = SFTTrainer",
        "model",
        "args=args",
        *dataset_arguments(written),
        "processing_class=tokenizer",
    )
    return Code(["from unsloth import FastLanguageModel", "from trl import SFTConfig, SFTTrainer"], code)
