"""--test-size: hold out rows so that the two splits share no prompt, and no source row is divided."""

import math
from collections.abc import Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokcheck.checks.families.dataset import BOILERPLATE
from tokcheck.checks.likeness.digests import digests
from tokcheck.checks.likeness.questions import MIN_TURN, user_words
from tokcheck.core.example import Conversation, sides
from tokcheck.core.row import Row
from tokcheck.core.screen import utf8
from tokcheck.core.settings import rows_meant
from tokcheck.model.model import Model

# A hash of something that a row says. Rows that have one in common go to the same split.
LINKS = np.dtype([("row", np.int64), ("key", np.uint64), ("kind", np.uint8)])
# Each written row has one _PROMPT, its source row's, which always binds. A _QUESTION binds unless it is
# boilerplate, and a later _TURN binds only where it is another row's question.
_PROMPT, _QUESTION, _TURN = range(3)


def links_of(rows: list[Row], parts: list[Row], model: Model | None) -> NDArray[np.void]:
    """`row` counts from 0."""
    prompts = {row.number: next(_keys(row, model))[0] for row in rows}
    links: list[tuple[int, int, int]] = []
    for part in parts:
        (prompt, _), *others = _keys(part, model)
        links += (
            (part.number - 1, key, kind)
            for key, kind in ((prompts[part.number], _PROMPT), (prompt, _QUESTION), *others)
        )
    return np.array(links, LINKS)


def _keys(row: Row, model: Model | None) -> Iterator[tuple[int, int]]:
    assert row.example is not None
    said, media = user_words(row, model)
    side, system = sides(row.example)[0], b""
    if isinstance(side, Conversation) and side.roles[0] != "user":
        system = utf8(str(side.messages[0].get("content")))
    digest = xxhash.xxh3_64_intdigest
    yield digest(system + b"\0" + b"".join(said) + media if any(said) else digests(row)), _PROMPT
    for text in {b"".join(said), said[0]} if any(said) else ():
        yield digest(text + media), _QUESTION
    yield from ((digest(text + media), _TURN) for text in said[1:] if len(text) >= MIN_TURN)


def held_out(links: NDArray[np.void], rows: int, size: str, seed: int) -> NDArray[np.bool_] | None:
    """For each of the run's rows, whether it goes to the test split. None when one split would be empty."""
    prompts = links[links["kind"] == _PROMPT]
    wanted = math.ceil(rows_meant(size, len(prompts)))
    if wanted >= len(prompts):
        return None
    chosen = None
    # An opening that many conversations share, such as a greeting, must not make one lump of them.
    for boilerplate in (max(4 * BOILERPLATE, wanted // 10), BOILERPLATE):
        groups = _groups(_binding(links, rows, boilerplate), rows)
        chosen = _choose(groups[prompts["row"]], prompts["key"], wanted, seed)
        if wanted / 2 <= np.isin(groups[prompts["row"]], chosen).sum() <= 2 * wanted:
            break
    return np.isin(groups, chosen) if chosen else None


def _binding(links: NDArray[np.void], rows: int, boilerplate: int) -> NDArray[np.void]:
    is_prompt = links["kind"] == _PROMPT
    prompt_of = np.zeros(rows, np.uint64)
    prompt_of[links["row"][is_prompt]] = links["key"][is_prompt]
    distinct = np.unique(np.stack([links["key"], prompt_of[links["row"]]], axis=1), axis=0)
    keys, prompts = np.unique(distinct[:, 0], return_counts=True)
    questions = np.setdiff1d(links["key"][links["kind"] == _QUESTION], keys[prompts >= boilerplate])
    return links.compress(is_prompt | np.isin(links["key"], questions))


def _groups(links: NDArray[np.void], rows: int) -> NDArray[np.intp]:
    """For each row, the first that a chain of links joins it to."""
    _, firsts, of_key = np.unique(links["key"], return_index=True, return_inverse=True)
    one, other = links["row"], links["row"][firsts][of_key]
    groups = np.arange(rows)
    while (apart := groups[one] != groups[other]).any():
        ends = groups[one[apart]], groups[other[apart]]
        np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(shorter := groups[groups], groups):
            groups = shorter
    return groups


def _choose(groups: NDArray[np.intp], keys: NDArray[np.uint64], wanted: int, seed: int) -> list[int]:
    """Whole groups, in an order that the seed and their prompts decide, as long as they fit."""
    names, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(names) < 2:
        return []
    # Not numpy's generators, whose streams may change between releases.
    draws = [xxhash.xxh3_64_intdigest(b"%d %d" % (seed, key)) for key in keys[firsts].tolist()]
    chosen = []
    for at in np.argsort(np.array(draws, np.uint64)).tolist():
        if sizes[at] <= wanted:
            chosen.append(int(names[at]))
            if not (wanted := wanted - int(sizes[at])):
                break
    return chosen or [int(names[sizes.argmin()])]
