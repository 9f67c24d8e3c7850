"""The class/* rules check the labels of a classifier's rows, and the tags of a tagger's."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from tokcheck.analysis.classes import usual_spellings
from tokcheck.analysis.secrets import secrets_masked
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.classes import classes_in, first_of_class, first_place, label_counts
from tokcheck.checks.support.comparing import conflicts
from tokcheck.checks.support.facts import DatasetFacts
from tokcheck.checks.support.samples import rows
from tokcheck.checks.support.stages import all_files, examples
from tokcheck.collectors.hashes import RowHashes
from tokcheck.core.row import Cause
from tokcheck.core.rule import Sample, Violation
from tokcheck.core.wording import count, listed, quoted
from tokcheck.formats.known.classes import LabelColumns, label_number

_TAGGER = "--model dslim/bert-base-NER"
_LABELLED = ("classification", "tagging")
# A class is very rare with less than this part of an even share, among enough rows for that to show.
_RARE, _ENOUGH_ROWS = 1 / 20, 50
# With an even share of this many rows, a class of one row is most likely a slip.
_FEW_CLASSES = 8


def _reviews(*labels: object) -> Sample:
    return rows(*({"text": f"Film {at}.", "label": label} for at, label in enumerate(labels)))


@examples.rule(
    "class/invalid-label",
    "error",
    hint="Give the row a valid label, or remove it.",
    failing=_reviews(0, 1, -1),
    passing=_reviews(0, 1, 2),
    once="if every row",
    blocking=True,
    tasks=_LABELLED,
)
def invalid_label(batch: Batch) -> Iterator[Violation]:
    """A label is blank, or is not one of the classes.

    A number outside the classes crashes the loss, and on a GPU the only message is a device-side assert. A
    blank label becomes a class of its own. Class numbers start at 0, and the file's ClassLabel or the
    model's head sets how many there are. A word such as "n/a" among numbers is invalid too, and so is a run
    that has numbers in one file and names in another.

    Numbers with wide gaps are a warning, and numbers that start at 1 are an info. In both cases `prepare`
    renumbers the classes, and keeps the old numbers as their names.
    """
    return batch.errors(Cause.BAD_LABEL)


@all_files.extend(invalid_label)
def _numbers_beside_names(facts: DatasetFacts) -> Iterator[Violation]:
    by_kind = {}
    for file in facts.files:
        if invalid_label.id in file.job.reported and (labels := label_counts(file)):
            by_kind[frozenset(label_number(each) is None for each in labels)] = file.source.path
    numbers, names = by_kind.get(frozenset([False])), by_kind.get(frozenset([True]))
    if numbers and names:
        message = f"The labels are numbers in {numbers} and names in {names}, so no class would be in both"
        yield Violation(message, hint="Use names in every file, or numbers in every file.", cause="numbers")


@all_files.extend(invalid_label)
def _numbers_with_gaps(facts: DatasetFacts) -> Iterator[Violation]:
    files = [file for file in facts.files if invalid_label.id in file.job.reported]
    classes = classes_in([file for file in files if file.context.task.name == "classification"])
    # Numbers that `prepare` has made the names of its classes are in order.
    is_named = any(
        isinstance(each := file.converter.reading, LabelColumns) and each.known.stored for file in files
    )
    numbers = [] if classes is None or is_named else list(map(label_number, classes.names))
    if None in numbers or numbers == list(range(len(numbers))):
        return
    assert classes is not None
    first, last, size = classes.names[0], classes.names[-1], len(numbers)
    message = (
        f"The labels run from {first} to {last}, but a classifier with {size:,} classes needs 0 to "
        f"{size - 1:,}"
    )
    if int(last) - int(first) == size - 1:
        hint = "Number the classes from 0, or let `tokcheck prepare` do it."
        yield Violation(message, first_place(files, last), severity="info", hint=hint, cause="shifted")
    else:
        hint = (
            f"If {last} is not a real class, remove its rows. Otherwise let `tokcheck prepare` renumber the "
            "classes."
        )
        yield Violation(message, first_place(files, last), severity="warning", hint=hint, cause="gaps")


@all_files.rule(
    "class/similar-labels",
    "warning",
    hint="Spell the labels the same way. `tokcheck prepare` merges them into one class.",
    failing=_reviews("good", "bad", "Good "),
    passing=_reviews("good", "bad", "good"),
    tasks=_LABELLED,
)
def similar_labels(facts: DatasetFacts) -> Iterator[Violation]:
    """Labels differ only in case or spaces.

    A script that numbers the labels makes a class of each spelling, and the model can only guess between
    them. Differences in hyphens, underscores, a final full stop and Unicode forms of a letter are reported
    too. The finding points to the first row with the rarer spelling. `prepare` merges the spellings, unless
    this rule is ignored.
    """
    counts = sum(map(label_counts, facts.files), Counter[str]())
    for label, usual in usual_spellings(counts).items():
        if label != usual:
            own, other = (f"{quoted(each)} ({counts[each]:,})" for each in (label, usual))
            message = f"{own} differs from {other} only in how it was typed"
            yield Violation(secrets_masked(message), first_place(facts.files, label), cause=label)


@all_files.rule(
    "class/unnamed-labels",
    "warning",
    hint=(
        "Write the labels by name, or store them as a ClassLabel. If your numbers do mean these classes, "
        "add --ignore class/unnamed-labels."
    ),
    failing=rows({"tokens": ["Ada", "left"], "ner_tags": [1, 0]}, flags=_TAGGER),
    passing=rows({"tokens": ["Ada", "left"], "ner_tags": ["B-PER", "O"]}, flags=_TAGGER),
    tasks=_LABELLED,
)
def unnamed_labels(facts: DatasetFacts) -> Iterator[Violation]:
    """The labels are bare numbers, which may not match the model's classes.

    tokcheck assumes that the numbers follow the order of the model's own classes, but datasets and models
    often number the same classes differently. In the Hub's CoNLL-2003 the tag 1 is B-PER, and in
    dslim/bert-base-NER it is B-MISC. With only two classes, the finding is an info.
    """
    for file in facts.files:
        reading, labels = file.converter.reading, list(label_counts(file))
        if unnamed_labels.id not in file.job.reported or not isinstance(reading, LabelColumns):
            continue
        head, numbers = reading.known.head, list(map(label_number, labels))
        is_named = any(not name.startswith("LABEL_") and not name.isdigit() for name in head)
        if is_named and labels and None not in numbers and not reading.known.stored:
            meanings = listed(f"{at} for {quoted(name)}" for at, name in enumerate(head))
            yield Violation(f"The model has {meanings}", severity="info" if len(head) == 2 else None)
            return


@all_files.rule(
    "class/conflicting-labels",
    "warning",
    hint="Decide which is right, and remove the other row.",
    failing=rows({"text": "A long film.", "label": "good"}, {"text": "A long film.", "label": "bad"}),
    passing=_reviews("good", "bad"),
    tasks=_LABELLED,
    collectors=(RowHashes(),),
)
def conflicting_labels(facts: DatasetFacts) -> Iterator[Violation]:
    """The same text has two different labels.

    The model cannot get both right, so each such pair is noise. `prepare` keeps both rows, since it
    cannot tell which is wrong, and puts them in the same split.
    """
    return conflicts(facts, "The same text as {}, with another label")


@all_files.rule(
    "class/imbalance",
    "info",
    hint=(
        "Correct the label if it is a mistake. Otherwise add rows until every split has enough of each class."
    ),
    failing=_reviews(*["good"] * _ENOUGH_ROWS, "bad"),
    passing=_reviews(*["good"] * 8, "bad"),
    tasks=("classification",),
)
def imbalance(facts: DatasetFacts) -> Iterator[Violation]:
    """A class is very rare, or is missing from a split.

    A very rare class may be a misspelling. If it is real, the model can score well without ever predicting
    it. A class that is missing from training is never learned, and one that is missing from evaluation is
    never measured.

    Rarity is checked when there are 50 rows or more. A class is very rare if it has under 5% of the rows of
    an average class, or has a single row while the average class has eight or more.
    """
    files = [file for file in facts.files if imbalance.id in file.job.reported]
    if (classes := classes_in(files)) is None:
        return
    used = {name: times for name, times in zip(classes.names, classes.counts, strict=True) if times}
    total = sum(used.values())
    first = partial(first_of_class, files, classes)
    if total >= _ENOUGH_ROWS and len(used) == 1:
        yield Violation(f"Every row has the class {quoted(min(used))}", first(min(used)), cause="one")
    share = total / len(used) if total >= _ENOUGH_ROWS else 0
    rare = [
        name for name in used if used[name] < _RARE * share or (used[name] == 1 and share >= _FEW_CLASSES)
    ]
    if rare:
        names = listed(f"{quoted(name)} ({used[name]:,})" for name in sorted(rare, key=used.__getitem__))
        yield Violation(
            f"Very rare among {count(total, 'label')}: {names}",
            first(min(rare, key=used.__getitem__)),
            cause="rare",
        )
    for is_held_out, split in ((False, "training"), (True, "held-out")):
        labels = (label for file in files for label in label_counts(file, file.is_held_out == is_held_out))
        present = {classes.names[classes.ids[label]] for label in labels}
        if present and (missing := [name for name in used if name not in present]):
            yield Violation(
                f"No {split} row has {listed(map(quoted, missing))}", first(missing[0]), cause=split
            )
