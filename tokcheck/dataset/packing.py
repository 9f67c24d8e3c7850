"""Pack rows into sequences of a fixed room, by best fit over the whole split. No row is cut."""

from array import array
from bisect import bisect_left, insort

import numpy as np
from numpy.typing import NDArray

from tokcheck.core.errors import TokcheckError
from tokcheck.dataset.sampling import Indices, shuffled
from tokcheck.engine.plan import Plan
from tokcheck.targets.pricing.limits import smallest_limit_for

# Without --max-length. A whole context window would not fit in most machines' memory.
_USUAL_ROOM = 4096


def writes_packed(plan: Plan) -> bool:
    """Tell whether `prepare` packs the rows itself. Raises TokcheckError if they cannot be packed."""
    context, job = plan.context, plan.training
    by_config = job is not None and job.trainer == "TRL" and job.settings.get("packing")
    if not plan.settings.packing or context.export.packs_itself or by_config:
        return False
    model, obstacle = context.model, None
    if plan.task.name != "sft":
        obstacle = f"rows for {plan.task.name} are never packed"
    elif model is None:
        obstacle = "their lengths are not known without --model"
    elif model.config.kind != "causal":
        obstacle = f"{model.name} is not a causal language model"
    elif not context.export.writes_ids:
        obstacle = f"the output for {context.target.label} holds text, and only token ids can be packed"
    if obstacle:
        raise TokcheckError(f"The rows cannot be packed, since {obstacle}: leave out --packing.")
    return True


def room_for(plan: Plan, longest: int) -> int:
    """Choose the length to pack to."""
    limit = plan.context.limit
    return limit if limit and plan.context.settings.max_length else usual_room(longest, limit)


def usual_room(longest: int, limit: int | None) -> int:
    usual = max(_USUAL_ROOM, smallest_limit_for(longest))
    return min(usual, limit or usual)


def pack(lengths: NDArray[np.int32], room: int, seed: int) -> tuple[Indices, Indices]:
    """Give the rows in the order of their sequences, and where each sequence begins in that order.

    The longest row goes first, each into the fullest sequence that has room for it. A row over the room gets
    a sequence of its own. The sequences are then shuffled, or those of the longest rows would all come first.
    """
    longest_first = np.argsort(-lengths, kind="stable")
    # The sequences that have each amount of room left, and those amounts in order.
    with_room: dict[int, list[int]] = {}
    rooms: list[int] = []
    homes, sequences = array("q"), 0
    for length in lengths[longest_first].data:
        if (at := bisect_left(rooms, length)) == len(rooms):
            left, home, sequences = room - length, sequences, sequences + 1
        else:
            left, home = rooms[at] - length, with_room[rooms[at]].pop()
            if not with_room[rooms[at]]:
                del with_room[rooms.pop(at)]
        homes.append(home)
        if left > 0:
            if left not in with_room:
                insort(rooms, left)
            with_room.setdefault(left, []).append(home)
    places = shuffled(np.arange(sequences, dtype=np.uint64), seed)[np.frombuffer(homes, np.int64)]
    return longest_first[np.argsort(places, kind="stable")], np.append(0, np.cumsum(np.bincount(places)))
