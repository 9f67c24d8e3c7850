"""Work out from their names which of a run's sources are training data, and which are held out."""

import os.path
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokcheck.core.config import named_root
from tokcheck.read.source import Source
from tokcheck.read.split_names import TRAIN, SplitName, split_name, without_ending


def with_splits(sources: Sequence[Source], paths: Sequence[str]) -> list[Source]:
    """Give each source the split that its name settles, or mark it where the name only raises the doubt.

    A name settles it only beside a source that is named for training, since a lone "dev" sheet or folder
    may as well be about developers. `paths` are those that the sources were found under.
    """
    names = _split_names(sources, [named_root(path) for path in paths])
    if len({name and name.split for name in names}) < 2:
        return list(sources)
    trained = {name.rest for name in names if name and name.split == TRAIN}

    def settled(source: Source, name: SplitName | None) -> Source:
        if source.split or name is None or name.split == TRAIN:
            return source
        if trained and name.rest in ((), *trained):
            return replace(source, split=name.split)
        return replace(source, may_be_held_out=True)

    return list(map(settled, sources, names))


def _split_names(sources: Sequence[Source], roots: list[Path]) -> list[SplitName | None]:
    """The innermost name decides. Those that all the sources share tell them nothing."""
    steps = [_steps(source) for source in sources]
    shared = len(os.path.commonprefix(steps))
    names = []
    for source, own in zip(sources, steps, strict=True):
        # Folders above what was named are where the data is kept, and not part of it.
        above = [len(root.parts) - 1 for root in roots if root in Path(source.path).parents]
        start = max(shared, min(above, default=len(Path(source.path).parts) - 2), 0)
        found = map(split_name, [source.split] if source.split else reversed(own[start:]))
        names.append(next(filter(None, found), None))
    return names


def _steps(source: Source) -> list[str]:
    """List a source's folders, its file's name, and its sheet or key."""
    *folders, file = Path(source.path.removesuffix(f"[{source.part}]")).parts or [""]
    return [*folders, without_ending(file), *filter(None, [source.part])]
