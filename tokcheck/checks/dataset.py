"""The dataset/* rules compare rows with each other, across every file of the run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tokcheck.analysis.dedup.similarity import Positions, first_alike, positions
from tokcheck.checks.support.comparing import pointing_back
from tokcheck.checks.support.facts import DatasetFacts, FileFacts
from tokcheck.checks.support.leakage import find_leaks
from tokcheck.checks.support.samples import GOOD_CHAT, chat, rows
from tokcheck.checks.support.stages import all_files
from tokcheck.collectors.hashes import RowHashes
from tokcheck.collectors.leaks import Leaks
from tokcheck.core.finding import Severity
from tokcheck.core.rule import Place, Violation
from tokcheck.core.wording import storable
from tokcheck.io.manifest import BenchmarkCounts

_OWLS = "Barn owls hunt by ear over open fields at night, and sleep in old sheds by day."


@all_files.rule(
    "dataset/duplicate",
    "warning",
    fix="unsafe",
    hint="Remove the copy. If rows are repeated on purpose, use --ignore dataset/duplicate.",
    failing=rows({"text": "Owls hunt.", "id": 1}, {"text": "Owls hunt.", "id": 2}),
    passing=rows({"text": "Owls hunt."}, {"text": "owls hunt."}),
    drops_row=True,
    collectors=(RowHashes(),),
)
def duplicate(facts: DatasetFacts) -> Iterator[Violation]:
    """A row duplicates an earlier one.

    The model sees the row more often than the rest, and memorizes it. Only the content that is trained on
    is compared, including its letter case and indentation. `prepare` compares rows after fixing them, and
    moves the later copies to its rejects. If a row is also in the dataset's evaluation split, it stays
    there and is removed from training.
    """
    return pointing_back(facts, _kept_copies(facts), "Same as {}", are_copies=True)


def _kept_copies(facts: DatasetFacts) -> Positions:
    """Give each row the position of the copy that counts as the original, whatever the order of the files.

    That is one in an evaluation split, or else the first. A training row for which the rule is ignored is
    neither a copy nor an original.
    """
    own, originals = positions(len(facts.originals)), facts.originals
    if (originals == own).all():
        return own
    is_held_out = facts.is_held_out
    alike = np.union1d(np.flatnonzero(originals != own), originals[originals != own])
    places = map(facts.place_of_key, alike.tolist())
    is_selected = [_is_compared(facts.files[at.file], at.row) for at in places]
    compared = alike[is_held_out[alike] | np.array(is_selected, bool)]
    compared = compared[np.argsort(~is_held_out[compared], kind="stable")]
    _, firsts, groups = np.unique(originals[compared], return_index=True, return_inverse=True)
    own[compared] = compared[firsts][groups]
    return own


def _is_compared(file: FileFacts, row: int) -> bool:
    """Tell whether a row may be called a copy, which one that --max-repeats wrote again may not."""
    is_meant = file.source.prepared and file.source.prepared.has_repeats and not file.context.is_rewritten
    return not is_meant and file.job.reports(duplicate, row)


@all_files.rule(
    "dataset/near-duplicate",
    "info",
    hint="Remove one of the two rows, unless the difference is what you want to teach.",
    failing=rows({"text": _OWLS}, {"text": _OWLS.replace("old sheds", "sheds")}),
    passing=rows(
        chat(f"system: {_OWLS}", "user: Who hunts?", "assistant: Owls."),
        chat(f"system: {_OWLS}", "user: Where do they sleep?", "assistant: In sheds."),
    ),
    collectors=(RowHashes(signatures=True),),
)
def near_duplicate(facts: DatasetFacts) -> Iterator[Violation]:
    """A row is nearly the same as an earlier one.

    Near-duplicates give the same content extra weight in training. Two rows are reported when they share
    about three quarters of their pairs of adjacent words, or when a short row differs by one word. Both the
    prompts and the answers must be similar. Letter case, punctuation, system prompts and tools are ignored,
    and so are rows of under six words. The comparison uses MinHash, so a pair near the threshold may fall
    on either side.
    """
    near, prompts = facts.near_originals, facts.keys("prompt")
    # Where a label or a reference is all that differs, the task's own rule says so.
    has_own_rule = np.repeat(
        [file.converter.reading is not None for file in facts.files],
        [len(file.keys.rows) for file in facts.files],
    )
    is_conflict = has_own_rule & (prompts != 0) & (prompts == prompts[near])
    return pointing_back(facts, np.where(is_conflict, positions(len(near)), near), "Nearly the same as {}")


@all_files.rule(
    "dataset/conflicting-answers",
    "info",
    hint="If only one answer is right, remove the other row.",
    failing=rows(GOOD_CHAT, chat("user: Ping?", "assistant: No.")),
    passing=rows(GOOD_CHAT, chat("system: Refuse.", "user: Ping?", "assistant: No.")),
    tasks=("sft",),
    collectors=(RowHashes(),),
)
def conflicting_answers(facts: DatasetFacts) -> Iterator[Violation]:
    """A row has the same prompt as an earlier one, but a different answer.

    In open-ended writing this is useful variety, but where only one answer is right it is noise. Preference
    and KTO rows are meant to differ in this way, and are not reported.
    """
    own = positions(len(facts.originals))
    is_copy = (facts.originals != own) | (facts.near_originals != own)
    earlier = np.where(is_copy, own, first_alike(facts.keys("prompt")))
    return pointing_back(facts, earlier, "The same prompt as {}, with another answer")


@all_files.rule(
    "dataset/leakage",
    "error",
    fix="unsafe",
    hint="Remove the row from the training data.",
    failing=replace(rows(GOOD_CHAT), held_out='{"question": "ping?"}'),
    passing=replace(rows(GOOD_CHAT), held_out='{"question": "Pong?"}'),
    drops_row=True,
    collectors=(RowHashes(questions=True), Leaks()),
)
def leakage(facts: DatasetFacts) -> Iterator[Violation]:
    """A training row contains a question from the held-out data.

    The evaluation then measures memorization. A question is what the user says in a row of the data that
    --eval names, and it needs no answer. A training row contains the question when five-word sequences, in
    any of its turns, cover 70% of the question's words. A question of under twelve words must appear whole,
    and one of under five words must be the whole prompt.

    Case, accents and punctuation are ignored. In a script with no spaces, each character is a word.
    Boilerplate is ignored too: wording that five questions share, and a part of a question that five
    training rows share.

    A prompt that is also in the data's own test or validation split gets a warning, and its row is removed
    from training too.
    """
    reported: set[Place] = set()
    for leak in facts.shared(find_leaks):
        place = leak.place
        if leak.is_own_split and place in reported:
            continue
        reported.add(place)
        severity: Severity | None = "warning" if leak.is_own_split else None
        yield Violation(leak.message, place, leak.path, leak.excerpt, severity=severity)


def benchmark_counts(facts: DatasetFacts) -> list[BenchmarkCounts]:
    """Count, for each file of --eval, the leaks that are reported."""
    is_checked = bool(facts.held_out) and any(leakage.id in file.job.reported for file in facts.files)
    found = facts.shared(find_leaks) if is_checked else []
    found = [each for each in found if facts.files[each.place.file].job.reports(leakage, each.place.row)]
    counts = []
    for file in facts.held_out:
        rows = [each.row for each in found if each.file is file]
        leaked = (len(rows), len(set(rows))) if is_checked else (None, None)
        counts.append(BenchmarkCounts(storable(file.source.path), len(file.rows), *leaked))
    return counts
