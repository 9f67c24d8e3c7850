"""The tokenizer/* rules check that the tokenizer is the one that the model was trained with."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from tokcheck.analysis.stored_ids import disagreement, foreign_reading
from tokcheck.batch.context import FileContext
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.facts import DatasetFacts, FileFacts, ModelFacts
from tokcheck.checks.support.samples import CHAT_MODEL, CHATML, GENERATION_PROMPT, GOOD_CHAT, prose, rows
from tokcheck.checks.support.stages import all_files, files, models, tokens
from tokcheck.checks.support.tokenizer_comparison import differences, sample_texts
from tokcheck.collectors.token_samples import UsedIds
from tokcheck.core.example import Example, Tokenized
from tokcheck.core.finding import excerpt_at
from tokcheck.core.patterns import regex
from tokcheck.core.rule import CannotCheckError, Violation
from tokcheck.core.screen import linear_test
from tokcheck.core.wording import count, listed, quoted
from tokcheck.model.fingerprints import fingerprint_model
from tokcheck.model.loading.embeddings import WeightsError, untrained_tokens
from tokcheck.model.loss import common_length
from tokcheck.model.model import Model
from tokcheck.model.tokenizers.engines import ReferenceEngine

_BASE_MODEL = "--model HuggingFaceTB/SmolLM2-135M"
_CHATML = CHATML + GENERATION_PROMPT
_RESIZE = "Call model.resize_token_embeddings(len(tokenizer)) before training, and train the new embeddings."
_UNTRAINED = "--select tokenizer/untrained-token"
_ENDS_TURN = regex(r"(?i)im_end|eot_id|end_of_turn|<\|end\|>")
# Comparing two pipelines takes the slow engine twice, and the finding is about the model.
_DRIFT_CHARACTERS = 50_000
# Pipelines part where whitespace meets digits, or at rare characters, so such texts are tried first.
_AWKWARD = (r"\s\s\d", r"\s\s|[^\x00-\x7f]", "(?s).")


@models.rule(
    "tokenizer/mismatch",
    "error",
    hint="Train with the model's own tokenizer: leave out --tokenizer, and change the trainer to match.",
    failing=rows({"text": "Owls hunt."}, flags=f"{CHAT_MODEL} --tokenizer HuggingFaceTB/SmolLM2-135M"),
    passing=rows({"text": "Owls hunt."}, flags="--model gpt2 --tokenizer distilbert/distilgpt2"),
    needs="base model",
)
def mismatch(facts: ModelFacts) -> Iterator[Violation]:
    """--tokenizer does not match the model's own tokenizer.

    A token's id is a row number in the model's embeddings, so with the wrong ids the model trains on
    nonsense and nothing crashes. tokcheck compares behaviour, not names or files: the ids, the special
    tokens, the stop token and the rendered template. A tokenizer that only adds tokens to the model's gets
    an info, which says how many embedding rows to add.
    """
    return differences(facts)


@tokens.rule(
    "tokenizer/id-out-of-range",
    "error",
    hint="Tokenize the data again with this model's tokenizer.",
    failing=rows({"input_ids": [10, 128000, 2]}, flags=CHAT_MODEL),
    passing=rows({"input_ids": [10, 49151, 2]}, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
)
def id_out_of_range(batch: Batch) -> Iterator[Violation]:
    """A token id is outside the model's embedding table.

    Training stops at that row with a bare IndexError, or with a device-side assert on a GPU. Stored
    ids usually came from another tokenizer. Otherwise a token, often a new pad token, was added to the
    tokenizer and not to the model.
    """
    model = batch.model
    size = model.config.embedding_rows
    if _prepared_otherwise(batch.context) == "tokenizer":
        return  # One finding says so, and every row would only repeat it.
    if not size or model.training is not model.base:
        # tokenizer/mismatch says how many rows another tokenizer needs. That leaves ids that it lacks too.
        size = max(size or 0, model.vocabulary_size) if batch.tokenized else 2**32
    past = f"past the model's {size:,} embedding rows"
    for index in batch.ids.sequences_where(batch.ids.flat >= size) if size < 2**32 else ():
        row, side, encoded = batch.encoded[index]
        at = int(np.argmax(encoded.every_id >= size))
        id = int(encoded.every_id[at])
        if stored := side.find(Tokenized):
            yield Violation(f"Id {id:,} is {past}", row, (stored[0].key, at))
        else:
            token = quoted(model.reference.decode([id]))
            yield Violation(f"{token} has id {id:,}, {past}", row, hint=_RESIZE)
    for row, example in batch.tokenized:
        is_only_label = max(example.aligned.get("labels") or [0]) >= size > max(example.ids, default=0)
        if is_only_label and row.tokens and row.tokens.target is None:
            yield Violation(f"A label is {past}", row, ("labels",))


@models.extend(id_out_of_range)
def _pad_out_of_range(facts: ModelFacts) -> Iterator[Violation]:
    model = facts.model
    pad, size = model.tokenizer.special_tokens.get("pad_token"), model.config.embedding_rows
    if model.training is model.base and size and (model.token_id(pad) or 0) >= size:
        message = f"The pad token {pad} is past the {size:,} embedding rows of {model.name}"
        yield Violation(message, hint=_RESIZE)


@tokens.rule(
    "tokenizer/ids-mismatch",
    "error",
    hint="Remove the columns of stored ids and labels, then tokenize the text again with `tokcheck prepare`.",
    failing=rows({"text": "Owls hunt.", "input_ids": [46, 86, 7278, 12601, 13]}, flags=CHAT_MODEL),
    passing=rows({"text": "Hello world", "input_ids": [19556, 905]}, flags=CHAT_MODEL),
    needs="model",
    once="if every row",
    follows=("tokenizer/id-out-of-range",),
)
def ids_mismatch(batch: Batch) -> Iterator[Violation]:
    """Stored ids came from another tokenizer or template.

    The model trains on the wrong tokens, and nothing crashes. For a prepared folder, tokcheck compares the
    tokenizer and the template with the fingerprints in the manifest. If a row also has its text or
    messages, they are encoded again and compared with the ids. Padding, truncation, special tokens at
    either end, and a script's own wording around plain text are fine.

    If there is no text, the ids of the first rows are decoded and encoded again. The right tokenizer gives
    the same ids back, so many changes get a warning. This test misses ids from some tokenizers, such as
    T5's.
    """
    for row, example in () if _prepared_otherwise(batch.context) else batch.tokenized:
        if problem := disagreement(example, batch.model):
            yield Violation(problem[0], row, (example.key,), problem[1])


def _prepared_otherwise(context: FileContext) -> Literal["tokenizer", "chat template"] | None:
    """Name what differs between the model and the one that a prepared folder was made for."""
    stored = context.prepared and context.prepared.fingerprints
    if not stored or not context.model or stored == (own := fingerprint_model(context.model)):
        return None
    return "tokenizer" if stored.tokenizer != own.tokenizer else "chat template"


@files.extend(ids_mismatch)
def _by_manifest(file: FileFacts) -> Iterator[Violation]:
    prepared, model = file.context.prepared, file.context.model
    if prepared and model and prepared.is_first and (other := _prepared_otherwise(file.context)):
        # A flag would only quieten the gate, since the trainer reads its own config.
        how = "make the trainer's config agree with" if file.context.dataset else "train as it was prepared:"
        yield Violation(
            f"The data was prepared for {prepared.model}, with a different {other} from this run's",
            hint=f"Prepare it again for this model, or {how} {prepared.flags}",
        )


@models.extend(ids_mismatch)
def _bare_ids(facts: ModelFacts) -> Iterator[Violation]:
    bare = [each.ids for example in facts.sample for each in example.find(Tokenized) if not each.originals]
    is_vouched_for = facts.context.prepared and facts.context.prepared.fingerprints
    if not is_vouched_for and (problem := foreign_reading(bare, facts.model)):
        yield Violation(problem[0], excerpt=problem[1], severity="warning")


@models.rule(
    "tokenizer/loader-drift",
    "info",
    hint=(
        "Serve with the tokenizer that the trainer saves, and not with the repository's tokenizer.json. "
        "Then add --ignore tokenizer/loader-drift."
    ),
    failing=prose("Steps:\n\n1. Boil the water.", _BASE_MODEL),
    passing=prose("Steps: boil the water.", _BASE_MODEL),
    needs="model",
)
def loader_drift(facts: ModelFacts) -> Iterator[Violation]:
    """AutoTokenizer and the repository's tokenizer.json disagree on this data.

    A tokenizer class may rebuild the pipeline and leave out one of the file's steps. Trainers use
    AutoTokenizer, and so does tokcheck, but a server that reads the file will give the model different ids.
    The two are compared on up to 50,000 characters of the first rows, starting with the texts that are most
    likely to differ.
    """
    steps, engine = facts.model.tokenizer.file_steps, facts.model.reference
    if steps is None or not isinstance(engine, ReferenceEngine):
        return
    budget, tried, texts = _DRIFT_CHARACTERS, set(), sample_texts(facts)
    for text in (text for pattern in _AWKWARD for text in texts if linear_test(pattern)(text.encode())):
        if text in tried:
            continue
        tried.add(text)
        got, expected = (engine.encode_with_steps([text], each).flat for each in (None, steps))
        if not np.array_equal(got, expected):
            at = min(len(engine.decode(got[: common_length(got, expected)].tolist())), len(text))
            message = (
                f"This text is {count(len(got), 'token')} with AutoTokenizer, and {len(expected):,} with "
                f"the tokenizer.json of {facts.model.training.reference.name}"
            )
            yield Violation(message, excerpt=excerpt_at(text, at, at + 3))
            return
        if (budget := budget - len(text)) < 0:
            return


@models.rule(
    "tokenizer/pad-is-eos",
    "warning",
    hint=(
        "Save the tokenizer with another pad token, and name it with --tokenizer. Or train with "
        "DataCollatorForSeq2Seq, which masks by position, and add --ignore tokenizer/pad-is-eos."
    ),
    failing=prose("Owls hunt.", f"{CHAT_MODEL} --target transformers"),
    passing=prose("Owls hunt.", f"{CHAT_MODEL} --target trl"),
    needs="model",
)
def pad_is_eos(facts: ModelFacts) -> Iterator[Violation]:
    """The trainer would mask the stop token as padding.

    The pad token is also a stop token, and this trainer masks padding by its id. Every stop token is then
    left out of the loss, and the model never learns to stop. The same happens to a tokenizer with no pad
    token, once a script sets pad_token = eos_token. TRL masks padding by position, so this is not reported
    for TRL.
    """
    model, target = facts.model, facts.context.target
    pad = model.tokenizer.special_tokens.get("pad_token")
    pads_with_stop = pad is None or pad in model.stop_tokens
    if pads_with_stop and target.masks_padding_by_id and model.config.kind == "causal":
        has = f"pads with its stop token {pad}" if pad else "has no pad token, so scripts pad with EOS"
        yield Violation(f"{model.training.reference.name} {has}, which {target.label} leaves out of the loss")


@models.rule(
    "tokenizer/stop-not-configured",
    "warning",
    hint=(
        "Add the token's id to eos_token_id in the generation config of the model that you save. Then add "
        "--ignore tokenizer/stop-not-configured."
    ),
    failing=rows(GOOD_CHAT, flags=_BASE_MODEL, template=_CHATML),
    passing=rows(GOOD_CHAT, flags=CHAT_MODEL, template=_CHATML),
    needs="config",
    assumes="template",
)
def stop_not_configured(facts: ModelFacts) -> Iterator[Violation]:
    """The model's generation config does not stop at the end-of-turn token.

    The model learns to end its turn, but the server keeps generating. TRL repairs the config for raw chat
    rows, but not for rows that are already rendered or tokenized, such as the output of `prepare`.
    """
    model = facts.model
    marker = _end_of_turn(model)
    if marker is None or model.config.kind != "causal" or not model.config.stop_ids:
        return
    id = model.token_id(marker)
    is_used = any(_uses_marker(side, marker, model) for example in facts.sample for side in example.sides)
    stops = f"{model.name} stops only at {listed(map(str, model.config.stop_ids))}"
    if is_used and id is None:
        hint = "Use the model's own template, or end turns with its EOS token."
        yield Violation(f"Turns end with {marker}, which is not a single token, and {stops}", hint=hint)
    elif is_used and id not in model.config.stop_ids:
        violation = Violation(f"Turns end with {marker}, which is id {id}, and {stops}")
        if not model.base.tokenizer.templates:
            advice = (
                "To check whether this base model was ever trained on the token, add --extend-select "
                "tokenizer/untrained-token."
            )
            violation.hint = f"{stop_not_configured.hint} {advice}"
        yield violation


def _uses_marker(side: Example, marker: str, model: Model) -> bool:
    is_written = any(marker in field.text for field in side.fields)
    is_stored = model.token_id(marker) in (side.stored_ids or ())
    return is_written or is_stored or (side.is_chat and bool(model.templates))


def _end_of_turn(model: Model) -> str | None:
    if not model.templates:  # Its vocabulary may have chat tokens all the same, for pre-rendered rows to use.
        return next((each.text for each in model.control_tokens if _ENDS_TURN.search(each.text)), None)
    markers = model.renderers["default"].markers if "default" in model.renderers else None
    return markers.end_markers[0] if markers and markers.closes_last_turn and markers.end_markers else None


@all_files.rule(
    "tokenizer/untrained-token",
    "warning",
    hint=(
        "Start from the instruct model. Or train the embeddings too (with LoRA, through modules_to_save), "
        "and stop selecting this rule."
    ),
    failing=prose("<|im_start|>user\nPing?<|im_end|>", f"{_BASE_MODEL} {_UNTRAINED}"),
    passing=prose("<|im_start|>user\nPing?<|im_end|>", f"{CHAT_MODEL} {_UNTRAINED}"),
    needs="model",
    opt_in=True,
    collectors=(UsedIds(),),
)
def untrained_token(facts: DatasetFacts) -> Iterator[Violation]:
    """The data uses a token whose embedding was never trained.

    This is usually a chat token on a base model. LoRA does not train embeddings, so the model cannot tell
    the token from the reserved tokens, and writes one of those instead of stopping.

    An embedding counts as untrained when it is zero, or points the same way as three others (centred cosine
    over 0.99). A token that is not reported may still be untrained. This rule downloads the model's
    embedding tensors, and no other weights.
    """
    unread = []
    for model, file in facts.by_model(untrained_token.id).items():
        try:
            for each in untrained_tokens(model, np.array(sorted(file.total(UsedIds)), np.intp)):
                message = f"{quoted(each.token)} (id {each.id}) is untrained in {each.model}"
                yield Violation(message, cause=each.token)
        except WeightsError as error:
            unread.append(str(error))
    if unread:
        raise CannotCheckError(*unread)
