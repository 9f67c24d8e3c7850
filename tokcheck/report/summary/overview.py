"""Describe what a run read: its rows, its model, its tokens and their lengths."""

from collections.abc import Iterator

from tokcheck.analysis.classes import Classes
from tokcheck.analysis.secrets import secrets_masked
from tokcheck.batch.context import FileContext
from tokcheck.checks.support.facts import FileFacts
from tokcheck.commands.outcome import Lengths, Outcome
from tokcheck.core.rule import Place
from tokcheck.core.wording import count, listed, place_in_file, place_in_run, quoted
from tokcheck.dataset.workload import true_range
from tokcheck.engine.inputs import LIVE_TOKENIZER
from tokcheck.io.manifest import BenchmarkCounts
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.model.tokenizers.hosted import STAND_IN
from tokcheck.report.layout import Entry, grouped
from tokcheck.tasks.detection import Converter

_READINGS_SHOWN = 8
_CLASSES_SHOWN = 12
_CHAT_LOSS = {"assistant": "assistant turns", "last": "the last assistant turn", "all": "every turn"}
_OTHER_LOSS = {
    "text": "all of the text",
    "completion": "the completion",
    "answers": "both answers of each pair",
    "task's own": "each word's first token",
    "stored": "the tokens that the stored labels mark",
}


def count_entries(outcome: Outcome) -> Iterator[Entry]:
    """Give the entries that open `stats` and `cost`, which list no findings and so say what they left out."""
    yield from overview_entries(outcome)
    left_out = damaged_files(outcome)
    if outcome.as_read and (rows := outcome.rows - outcome.as_read.rows):
        left_out.append(f"{count(rows, 'row')} that cannot be encoded; `tokcheck lint` says why")
    yield "Left out", left_out + ["the tokens of images and other media"] * outcome.has_uncounted_media


def damaged_files(outcome: Outcome) -> list[str]:
    errors = (each for each in outcome.findings if each.severity == "error" and each.rule.startswith("file/"))
    return [f"{each.path}: {each.message}" for each in errors if each.row is None]


def overview_entries(outcome: Outcome) -> Iterator[Entry]:
    yield "Task", list(_tasks(outcome))
    yield "Rows", list(row_texts(outcome))
    yield "Held out", list(map(_benchmark, outcome.benchmarks))
    yield "Not read", [listed(outcome.passed_over)]
    yield "Model", list(dict.fromkeys(map(_model, outcome.contexts)))
    if classes := outcome.classes:
        yield (
            "Tags" if any(task.name == "tagging" for task in outcome.tasks) else "Classes",
            [_classes(classes)],
        )
    yield "Tokens", list(_tokens(outcome))


def _benchmark(counts: BenchmarkCounts) -> str:
    found = (
        f"; {counts.rows_found:,} found, in {count(counts.training_rows, 'training row')}"
        if counts.training_rows
        else ""
    )
    return f"{counts.rows:,} in {counts.path}" + (
        "; none found in training" if counts.training_rows == 0 else found
    )


def _tasks(outcome: Outcome) -> Iterator[str]:
    yield ", ".join(
        task.name + f" ({task.title})" * (task.title.lower() != task.name) for task in outcome.tasks
    )
    # `stats` and `cost` list no findings, so this has to be said here.
    if any(file.converter.doubt for file in outcome.files):
        yield "another task fits these columns too: choose with --task"


def _classes(classes: Classes) -> str:
    total, ranked = (
        sum(classes.counts),
        sorted(zip(classes.counts, classes.names, strict=True), key=lambda each: -each[0]),
    )
    shares = (f"{quoted(secrets_masked(name))} {times:,} ({times / total:.0%})" for times, name in ranked)
    return f"{len(ranked):,}: {listed(shares, _CLASSES_SHOWN)}"


def length_entry(outcome: Outcome) -> Entry:
    lengths, estimated = outcome.lengths, "estimated " * outcome.is_estimate
    return "Length", [estimated + _lengths(lengths, outcome.contexts)] if lengths else []


def row_texts(outcome: Outcome) -> Iterator[str]:
    files = outcome.files
    if len(files) == 1:
        yield f"{outcome.rows:,} in {files[0].source.path}{_reading(files[0])}"
        return
    by_reading = grouped((_reading(file), file) for file in files)
    yield f"{outcome.rows:,} in {count(len(files), 'file')}{_reading(files[0]) * (len(by_reading) == 1)}"
    for reading, alike in list(by_reading.items())[:_READINGS_SHOWN] if len(by_reading) > 1 else ():
        where = listed((file.source.path for file in alike), 2)
        yield f"{sum(len(file.rows) for file in alike):,} in {where}{reading}"
    if len(by_reading) > _READINGS_SHOWN:
        yield "and others, which --format json lists"


def _reading(file: FileFacts) -> str:
    """Say how a file was understood, so that a wrong guess shows."""
    converter, reader = file.converter, file.source.reader
    form = "" if isinstance(reader, JsonLines) or file.source.is_in_memory else reader.describe()
    if reader.format in ("text", "fasta") and converter.name == "text":
        return f", read as {form}"
    without = f"; not {listed(converter.left_out)}" * bool(converter.left_out)
    is_unusual = converter.columns and not converter.has_usual_names
    columns = f" ({listed(converter.columns)}{without})" if is_unusual else ""
    parts = [f"as {converter.name}{columns}" if converter.name else "", f"from {form}" if form else ""]
    return f", read {' '.join(filter(None, parts))}" if any(parts) else ""


def _model(context: FileContext) -> str:
    assert context.model is not None
    window, hosted = context.model.config.context_window, context.model.hosted
    if hosted:
        basis = context.settings.tokenizer or STAND_IN
        estimated = f"estimated by the tokenizer of {basis}, since its own is not public"
        how = f"counted with {hosted.encoding}" if hosted.encoding else estimated
        most = f"{window:,} tokens per example" if window else "no known limit"
        return f"{context.model.name} on {context.target.label}, {most}; tokens are {how}"
    text = f"{context.model.name}, context window {f'{window:,}' if window else 'unknown'}"
    if context.usual_limit != context.ceiling:
        text += f", of which it embeds {context.usual_limit:,}"
    tokenizer = context.model.training.reference.name
    other = tokenizer if tokenizer == LIVE_TOKENIZER else f"the tokenizer of {tokenizer}"
    return text if tokenizer == context.model.name else f"{text}, with {other}"


def input_tokens(outcome: Outcome) -> str:
    """Give the number of tokens as read, in the words that every command uses."""
    read = outcome.as_read
    assert read is not None
    rows = f" in {count(read.rows, 'encoded row')}" * (read.rows < outcome.rows)
    low, high = true_range(read.tokens, outcome.contexts)
    spread = f" ({low:,} to {high:,})" * (low != high)
    return f"{'an estimated ' * outcome.is_estimate}{read.tokens:,}{spread}{rows}"


def _tokens(outcome: Outcome) -> Iterator[str]:
    read, left, written = outcome.as_read, outcome.as_left, outcome.written
    if not read or not left or not read.rows + left.rows:
        return
    losses = dict.fromkeys(
        _loss(file.context, file.converter)
        for file in outcome.files
        if file.context.model and file.converter.row_format and file.context.task.has_token_loss
    )
    share = f" ({read.supervised / read.tokens:.0%})" if read.tokens else ""
    loss = f"; {read.supervised:,} supervised{share}, with loss on {' and '.join(losses)}"
    yield input_tokens(outcome) + (loss if outcome.counts_loss else _what_tokens(outcome.contexts[0]))
    if left != read and not (written and written.refusal):
        when = f"in the {count(written.ledger.rows_written, 'row')} written" if written else "after the fixes"
        yield f"{left.tokens:,} {when}" + f"; {left.supervised:,} supervised" * outcome.counts_loss


def _what_tokens(context: FileContext) -> str:
    """Say what the tokens are, for a task in which none is supervised."""
    if completion := context.completion_limit:
        return f" of prompts, each with room for a completion of {completion:,}"
    if context.task_name == "embedding":
        embedder = context.model and context.model.config.embedder
        prompts = embedder and (embedder.query_prompt or embedder.document_prompt or embedder.default_prompt)
        return "; each text is measured alone" + ", after the model's prompt for it" * bool(prompts)
    return ""


def _loss(context: FileContext, converter: Converter) -> str:
    assert converter.row_format is not None
    kind, loss = context.model and context.model.config.kind, converter.row_format.loss
    if context.recipe and loss != "stored" and (context.dataset or loss != "text") and kind == "causal":
        return context.recipe.loss_on
    if loss == "exchange":
        loss = "turns" if converter.options.chat else "completion"
    if loss not in ("stored", "task's own") and (
        kind == "encoder" or (kind != "causal" and loss in ("text", "turns"))
    ):
        return f"nothing (an {kind} model takes no labels from these rows)"
    return _CHAT_LOSS[context.settings.train_on] if loss == "turns" else _OTHER_LOSS[loss]


def _lengths(lengths: Lengths, contexts: list[FileContext]) -> str:
    text = f"median {lengths.p50:,}, p90 {lengths.p90:,}, p99 {lengths.p99:,}, max {lengths.max:,}"
    limits = sorted({context.limit for context in contexts if context.limit})
    if not limits:
        return f"{text}; no limit is known"
    fit = f"{count(lengths.over_limit, 'row')} over" if lengths.over_limit else "all within"
    return f"{text}; {fit} the limit of {' or '.join(f'{each:,}' for each in limits)}"


def place_name(place: Place | None, outcome: Outcome) -> str:
    if place is None:
        return ""
    if len(outcome.files) == 1:
        return place_in_file(place.row, place.line)
    return place_in_run(outcome.files[place.file].source.path, place.row, place.line)


def tokens_per_word_note(tokens_per_word: float | None) -> str:
    """Explain a figure that is high because the language has no spaces."""
    return "; a word is what lies between spaces" if tokens_per_word and tokens_per_word > 4 else ""
