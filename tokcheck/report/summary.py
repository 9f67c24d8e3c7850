"""The end of the text report: totals, lengths, terms, cost, what was skipped, and the verdict."""

import shlex
from collections.abc import Iterator

from tokcheck.batch.context import FileContext
from tokcheck.checks.support.facts import FileFacts
from tokcheck.commands.outcome import Lengths, Outcome
from tokcheck.core.finding import SETTING, SEVERITIES
from tokcheck.core.rule import Place
from tokcheck.core.wording import count, listed, place_in_file, place_in_run
from tokcheck.dataset.workload import true_range
from tokcheck.engine.baseline import Accepted
from tokcheck.engine.inputs import LIVE_TOKENIZER
from tokcheck.engine.rules import CLOSED_MODEL, NO_MODEL, OWN_FORMAT
from tokcheck.model.tokenizers.hosted import STAND_IN
from tokcheck.report.changes import by_rule, fixed_entries, fixed_opening, written_entries, written_verdict
from tokcheck.report.layout import Entry, entry_lines
from tokcheck.report.lines import Line, Prose
from tokcheck.report.loading import loading_lines
from tokcheck.report.money import cost_entry
from tokcheck.targets.trainers.job import TrainingJob
from tokcheck.tasks.detection import Converter

_MORE_FINDINGS = "--max-findings 0 lists every finding, and `tokcheck rules ID` explains a rule."
_TERMS_SHOWN = 5
_READINGS_SHOWN = 8
_CHAT_LOSS = {"assistant": "assistant turns", "last": "the last assistant turn", "all": "every turn"}
_OTHER_LOSS = {
    "text": "all of the text",
    "completion": "the completion",
    "answers": "both answers of each pair",
    "stored": "what the stored labels and masks leave",
}


def summary_lines(outcome: Outcome, width: int, some_hidden: bool) -> Iterator[Line]:
    yield from entry_lines(entries(outcome), width)
    yield []
    hints: list[Line] = [Prose([(_MORE_FINDINGS, "dim")])] * some_hidden
    written = outcome.written
    if written and written.folder and not written.is_in_memory and outcome.files[0].context.export.is_dataset:
        yield from (*hints, Prose([*verdict(outcome), " To use them:"]), [])
        for code in loading_lines(outcome, written):
            yield [code]
    else:
        yield from fixed_opening(outcome.fixed) if outcome.fixed else ()
        yield from (Prose(verdict(outcome)), *_cure(outcome), *hints)


def _cure(outcome: Outcome) -> Iterator[Line]:
    """When `prepare` has refused, for the rule that rejected the most. Its finding may be a screen away."""
    if outcome.written and outcome.written.refusal:
        for rule, _ in outcome.written.rejected_by_rule.most_common():
            errors = (each for each in outcome.findings if (each.rule, each.severity) == (rule, "error"))
            if finding := next(errors, None):
                yield Prose([f"For {rule}: {finding.hint}"])
                return


def count_entries(outcome: Outcome) -> Iterator[Entry]:
    """How `stats` and `cost` begin. They list no findings, so they must say what they left out."""
    yield from _overview(outcome)
    left_out = damaged_files(outcome)
    if outcome.as_read and (rows := outcome.rows - outcome.as_read.rows):
        left_out.append(f"{count(rows, 'row')} that cannot be encoded; `tokcheck lint` says why")
    yield "Left out", left_out + ["the tokens of images and other media"] * outcome.has_media


def damaged_files(outcome: Outcome) -> list[str]:
    errors = (each for each in outcome.findings if each.severity == "error" and each.rule.startswith("file/"))
    return [f"{each.path}: {each.message}" for each in errors if each.row is None]


def rows_entry(outcome: Outcome) -> Entry:
    return "Rows", list(_rows(outcome))


def _overview(outcome: Outcome) -> Iterator[Entry]:
    yield rows_entry(outcome)
    yield "Held out", [f"{len(file.rows):,} in {file.source.path}" for file in outcome.held_out]
    yield "Not read", [listed(outcome.passed_over)]
    yield "Model", list(dict.fromkeys(map(_model, outcome.contexts)))
    yield "Tokens", list(_tokens(outcome))


def length_entry(outcome: Outcome) -> Entry:
    lengths, estimated = outcome.lengths, "estimated " * outcome.is_estimate
    return "Length", [estimated + _lengths(lengths, outcome.contexts)] if lengths else []


def entries(outcome: Outcome) -> Iterator[Entry]:
    if outcome.training:
        yield "Config", list(_taken(outcome.training))
    yield from _overview(outcome)
    yield length_entry(outcome)
    yield "Terms", list(_terms(outcome))
    if outcome.cost:
        yield "Cost", list(cost_entry(outcome.cost, outcome))
    target = outcome.files[0].context.target
    yield "Service", [f"{target.label}: {'; '.join(target.doubts)}"] * bool(target.doubts)
    if outcome.written:
        yield from written_entries(outcome.written)
    if outcome.fixed:
        gained = outcome.as_left.rows - outcome.as_read.rows if outcome.as_left and outcome.as_read else 0
        yield from fixed_entries(outcome.fixed, outcome.is_estimate, gained)
    if outcome.accepted:
        yield "Baseline", list(_accepted(outcome.accepted))
    yield "Skipped", list(skipped_texts(outcome))


def _taken(job: TrainingJob) -> Iterator[str]:
    yield f"{job.file}, read as {job.trainer}'s"
    leads = {"config": "", "default": "its defaults: ", "overridden": "replaced by flags: "}
    for origin, lead in leads.items():
        if pairs := [f"{each.key}={each.value}" for each in job.taken if each.origin == origin]:
            yield lead + listed(pairs, 30)


def _accepted(accepted: Accepted) -> Iterator[str]:
    findings = count(accepted.by_rule.total(), "finding")
    if accepted.is_written:
        yield from (f"{findings} recorded in {accepted.file}", by_rule(accepted.by_rule))
        return
    yield f"{findings} accepted by {accepted.file}, and not shown"
    if accepted.unmet:
        yield f"{accepted.unmet:,} of its entries did not occur; writing it again removes them"


def _rows(outcome: Outcome) -> Iterator[str]:
    files = outcome.files
    if len(files) == 1:
        yield f"{outcome.rows:,} in {files[0].source.path}{_reading(files[0])}"
        return
    by_reading: dict[str, list[FileFacts]] = {}
    for file in files:
        by_reading.setdefault(_reading(file), []).append(file)
    yield f"{outcome.rows:,} in {count(len(files), 'file')}{_reading(files[0]) * (len(by_reading) == 1)}"
    for reading, alike in list(by_reading.items())[:_READINGS_SHOWN] if len(by_reading) > 1 else ():
        where = listed((file.source.path for file in alike), 2)
        yield f"{sum(len(file.rows) for file in alike):,} in {where}{reading}"
    if len(by_reading) > _READINGS_SHOWN:
        yield "and others, which --format json lists"


def _reading(file: FileFacts) -> str:
    """How the file was understood, so that a wrong guess shows."""
    converter, reader = file.converter, file.source.reader
    form = "" if reader.format == "jsonl" or file.source.is_in_memory else reader.describe()
    if reader.format in ("text", "fasta") and converter.name == "text":
        return f", read as {form}"
    without = f"; not {listed(converter.left_out)}" * bool(converter.left_out)
    columns = (
        f" ({listed(converter.columns)}{without})"
        if converter.columns and not converter.has_usual_names
        else ""
    )
    parts = [f"as {converter.name}{columns}" if converter.name else "", f"from {form}" if form else ""]
    return f", read {' '.join(filter(None, parts))}" if any(parts) else ""


def _model(context: FileContext) -> str:
    assert context.model is not None
    window, hosted = context.model.config.context_window, context.model.hosted
    if hosted:
        basis = f"the tokenizer of {context.settings.tokenizer or STAND_IN}"
        how = (
            f"counted with {hosted.encoding}"
            if hosted.encoding
            else f"estimated by {basis}, since its own is not at hand"
        )
        most = f"{window:,} tokens an example" if window else "no known limit"
        return f"{context.model.name} on {context.target.label}, {most}; tokens are {how}"
    text = f"{context.model.name}, context window {f'{window:,}' if window else 'unknown'}"
    tokenizer = context.model.training.reference.name
    other = tokenizer if tokenizer == LIVE_TOKENIZER else f"the tokenizer of {tokenizer}"
    return text if tokenizer == context.model.name else f"{text}, with {other}"


def input_tokens(outcome: Outcome) -> str:
    """How every command gives them."""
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
        if file.context.model and file.converter.row_format
    )
    share = f" ({read.supervised / read.tokens:.0%})" if read.tokens else ""
    loss = f"with loss on {' and '.join(losses)}"
    yield f"{input_tokens(outcome)}; {read.supervised:,} supervised{share}, {loss}"
    if left != read and not (written and written.refusal):
        when = f"in the {count(written.ledger.rows_written, 'row')} written" if written else "after the fixes"
        yield f"{left.tokens:,} {when}; {left.supervised:,} supervised"


def _loss(context: FileContext, converter: Converter) -> str:
    assert converter.row_format is not None
    kind, loss = context.model and context.model.config.kind, converter.row_format.loss
    if loss == "exchange":
        loss = "turns" if converter.options.chat else "completion"
    if loss != "stored" and (kind == "encoder" or (kind != "causal" and loss in ("text", "turns"))):
        return f"nothing (an {kind} model takes no labels from these rows)"
    return _CHAT_LOSS[context.settings.train_on] if loss == "turns" else _OTHER_LOSS[loss]


def _lengths(lengths: Lengths, contexts: list[FileContext]) -> str:
    text = f"median {lengths.p50:,}, p90 {lengths.p90:,}, p99 {lengths.p99:,}, max {lengths.max:,}"
    limits = sorted({context.limit for context in contexts if context.limit})
    if not limits:
        return f"{text}; no limit is known"
    limit = f"the limit of {' or '.join(f'{each:,}' for each in limits)}"
    return (
        f"{text}; {count(lengths.over_limit, 'row')} over {limit}"
        if lengths.over_limit
        else f"{text}; all within {limit}"
    )


def _terms(outcome: Outcome) -> Iterator[str]:
    for term in outcome.terms[:_TERMS_SHOWN]:
        times = f"{term.occurrences:,} times" if term.occurrences > 1 else "once"
        yield f"{term.term} = {'·'.join(term.pieces)} ({times}, from {place_name(term.first, outcome)})"


def place_name(place: Place | None, outcome: Outcome) -> str:
    if place is None:
        return ""
    path = outcome.files[place.file].source.path
    return (
        place_in_run(path, place.row, place.line)
        if len(outcome.files) > 1
        else place_in_file(place.row, place.line)
    )


def skipped_texts(outcome: Outcome) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for skipped in outcome.skipped:
        by_reason.setdefault(skipped.reason, []).append(skipped.rule)
    for reason, rules in by_reason.items():
        families = listed(dict.fromkeys(rule.partition("/")[0] for rule in rules))
        if families == SETTING:
            yield f"{reason}."
        elif reason in (CLOSED_MODEL, OWN_FORMAT):
            yield f"{count(len(rules), 'check')} ({families}): {reason}."
        elif reason == NO_MODEL:
            yield f"{count(len(rules), 'check')} ({families}), token counts and cost: {reason}."
            yield next(file.context for file in outcome.files if not file.context.model).how_to_name_a_model
        else:
            yield f"{listed(rules)}: {reason}."


def verdict(outcome: Outcome) -> Line:
    if outcome.written:
        return written_verdict(outcome.written, outcome.files[0].context.export)
    new = "new " * bool(outcome.accepted)
    found = ", ".join(count(outcome.total(each), new + each) for each in SEVERITIES if outcome.total(each))
    skipped = (
        f"; {count(len({each.rule for each in outcome.skipped}), 'check')} skipped" if outcome.skipped else ""
    )
    counts = f": {found or f'no {new}findings'}{skipped}."
    if outcome.failed:
        return [("Failed", "bold red"), counts + _how_to_accept_skips(outcome)]
    if outcome.obstacle:
        return [("The data needs `tokcheck prepare`", "bold yellow"), f"{counts} {outcome.obstacle}"]
    subject = "The data passes" if outcome.needs_prepare else "Passed"
    after = " after `tokcheck prepare`" * outcome.needs_prepare
    if lacks_a_model(outcome):
        unchecked = " Tokens, loss and length were not checked, since no model was named."
        return [(subject + (after or " the text checks"), "bold green"), counts + unchecked]
    return [(subject + after, "bold green"), counts]


def lacks_a_model(outcome: Outcome) -> bool:
    return any(not file.context.model for file in outcome.files)


def _how_to_accept_skips(outcome: Outcome) -> str:
    names = dict.fromkeys(each.rule for each in outcome.failing_skips if each.fails_run)
    if not names:
        return ""
    accept = shlex.quote(",".join(names))
    return f" The ids, loss or lengths could not all be checked; to accept that, add --ignore {accept}"
