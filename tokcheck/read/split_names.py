"""Read the name of a split out of the name of a file, folder, sheet, key or cell."""

import re
from functools import lru_cache
from typing import NamedTuple

TRAIN = "train"
# A row stores its split as a position in this list, so the first stands for none.
SPLITS = ("", TRAIN, "test", "validation", "valid", "val", "dev", "eval", "holdout")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\da-zA-Z_]+")
_SPLIT_WORD = re.compile(rf"({'|'.join(SPLITS[1:])})(?:ing|uation|elopment|test|s)?(?:set|data)?")
_HOLD_OUT = re.compile(r"(?i)h[eo]ld[ _-]?out")
_SHARD = re.compile(r"\d+-of-\d+[\w-]*")
_ENDING = re.compile(r"(?i)\.[a-z]\w{1,8}(?:\.(?:gz|gzip|zst|zstd|bz2|xz))?\Z")
_FILLERS = ("set", "data", "dataset", "split", "part", "shard", "rows", "examples")


class SplitName(NamedTuple):
    """A name that speaks of a split, such as gsm8k_test."""

    split: str
    # Its other words. A bare name, such as "Test set" or test-00001.parquet, has none.
    rest: tuple[str, ...]


@lru_cache(maxsize=1024)
def split_name(name: str) -> SplitName | None:
    """Find the last word of a name that is a split's. "devices" and "latest" are not."""
    words = [word.lower() for word in _WORD.findall(_HOLD_OUT.sub("_holdout_", _SHARD.sub("", name)))]
    for at in reversed(range(len(words))):
        if found := _SPLIT_WORD.fullmatch(words[at]):
            others = words[:at] + words[at + 1 :]
            return SplitName(found[1], tuple(word for word in others if word not in _FILLERS))
    return None


def without_ending(file_name: str) -> str:
    return _ENDING.sub("", file_name)


def is_held_out(name: str) -> bool:
    """Tell whether a split of this name is for evaluation."""
    found = split_name(name)
    return found is not None and found.split != TRAIN
