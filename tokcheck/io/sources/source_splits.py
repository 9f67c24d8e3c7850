"""Work out from their names which of a run's sources are training data, and which are held out."""

import os.path
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tokcheck.core.settings.config import named_root
from tokcheck.io.source import Source
from tokcheck.io.sources.split_names import TRAIN, is_held_out, split_name, without_ending

# A source's folders, its file's name, and its sheet or keys.
Steps = tuple[str, ...]


def with_splits(sources: Sequence[Source], paths: Sequence[str]) -> list[Source]:
    """Give each source the split that its name settles, or mark it where the name only raises the doubt.

    A name settles it only beside its twin, as test/ does beside train/. `paths` are those that the
    sources were found under.
    """
    steps, roots = list(map(_steps, sources)), [named_root(path) for path in paths]
    siblings: dict[Steps, set[str]] = defaultdict(set)
    for own in steps:
        for at, step in enumerate(own):
            siblings[own[:at]].add(step)
    splits_in = cache(lambda parent: _twins(siblings[parent]))
    shared = len(os.path.commonprefix(steps))

    def settled(source: Source, own: Steps) -> Source:
        if source.split:
            return source
        splits = [split for at, step in enumerate(own) if (split := splits_in(own[:at]).get(step))]
        if splits:  # Whatever lies in a test folder is held out, and so is a test file in a training one.
            return replace(source, split=next((each for each in splits if each != TRAIN), None))
        # Folders above what was named are where the data is kept, and not part of it.
        above = [len(root.parts) - 1 for root in roots if root in Path(source.path).parents]
        start = max(shared, min(above, default=len(Path(source.path).parts) - 2), 0)
        return replace(source, may_be_held_out=any(map(is_held_out, own[start:])))

    found = list(map(settled, sources, steps))
    # Where nothing else is trained on, the user has chosen to prepare held-out data.
    has_training = any(not each.may_be_held_out and not each.is_for_evaluation for each in found)
    return found if has_training else [replace(each, may_be_held_out=False) for each in found]


def _twins(siblings: set[str]) -> dict[str, str]:
    """Give the split of each name that differs only in its split from another, one of them for training."""
    names = {step: name for step in siblings if (name := split_name(step))}
    if len(names) < len(siblings):
        # Among sheets such as Sales and Training, one named Development is a department.
        names = {step: name for step, name in names.items() if not name.is_weak or name.split == TRAIN}
    trained = {name.rest for name in names.values() if name.split == TRAIN}
    paired = trained & {name.rest for name in names.values() if name.split != TRAIN}
    return {step: name.split for step, name in names.items() if name.rest in paired}


def _steps(source: Source) -> Steps:
    *folders, file = Path(source.path.removesuffix(f"[{source.part}]")).parts or [""]
    keys = source.part.split(".") if source.part else ()
    return (*folders, without_ending(file), *keys)
