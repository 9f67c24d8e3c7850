"""The chat/* rules check the turns of a conversation."""

import re
from collections.abc import Callable, Iterator

from tokcheck.analysis.prose.protected import without_code
from tokcheck.batch.rows import Batch
from tokcheck.checks.support.parts import untrained_parts
from tokcheck.checks.support.samples import GOOD_CHAT, PIXEL, chat, rows
from tokcheck.checks.support.stages import examples, tokens
from tokcheck.core.edit import Remove, Replace
from tokcheck.core.errors import did_you_mean
from tokcheck.core.example import ANSWER_ROLES, ROLES, SYSTEM_ROLES, Completion, Conversation, is_weighted_out
from tokcheck.core.finding import excerpt_at
from tokcheck.core.paths import FieldPath
from tokcheck.core.patterns import regex
from tokcheck.core.row import Cause, Row
from tokcheck.core.rule import Violation
from tokcheck.core.wording import quoted
from tokcheck.formats.images import IMAGE_TAG

Roles = tuple[str, ...]

_THINK_SCREEN = "think>"
_THINK_TAG = regex("</?think>")


def _turns(batch: Batch, find: Callable[[Roles], int | None]) -> Iterator[tuple[Row, Conversation, int]]:
    """Yield the turn that `find` picks in each conversation. Unknown roles make order meaningless."""
    for roles, pairs in batch.by_roles.items():
        if all(role in ROLES for role in roles) and (index := find(roles)) is not None:
            for row, conversation in pairs:
                yield row, conversation, index


def _has_answer(conversation: Conversation) -> bool:
    return "assistant" in conversation.roles[conversation.prompt_turns or 0 :]


def _at_turn(message: str, row: Row, conversation: Conversation, index: int) -> Violation:
    content = conversation.messages[index].get("content")
    excerpt = excerpt_at(content, 0, 0) if isinstance(content, str) and content else None
    return Violation(message, row, conversation.origin(index).turn, excerpt)


@examples.rule(
    "chat/unknown-role",
    "error",
    fix="safe",
    hint="Change the role to system, developer, user, assistant or tool.",
    failing=rows(chat("human: Ping?", "gpt: Pong.")),
    passing=rows(chat("developer: Be brief.", "user: Ping?", "assistant: Pong.")),
)
def unknown_role(batch: Batch) -> Iterator[Violation]:
    """A turn has a role that templates do not know.

    Nearly half of all templates silently drop such a turn. The rest raise an error or print the role as it
    is. The fix corrects letter case and well-known aliases, such as human and gpt.
    """
    for row, conversation in batch.conversations:
        if conversation.misspells_role:
            yield from _unknown_roles(row, conversation)


def _unknown_roles(row: Row, conversation: Conversation) -> Iterator[Violation]:
    """Yield one violation for each spelling."""
    turns: dict[str, list[FieldPath]] = {}
    meant = {}
    for index, (message, role) in enumerate(zip(conversation.messages, conversation.roles, strict=True)):
        if message["role"] not in ROLES:
            turns.setdefault(message["role"], []).append(conversation.origin(index).role)
            meant[message["role"]] = role
    for written, paths in turns.items():
        if meant[written] in ROLES:
            text = f'The role {quoted(written)} should be "{meant[written]}"'
            yield Violation(text, row, paths[0], edits=[Replace(path, meant[written]) for path in paths])
        else:
            text = f"The role {quoted(written)} is unknown.{did_you_mean(written[:50], ROLES)}"
            yield Violation(text.removesuffix("."), row, paths[0])


@examples.rule(
    "chat/role-order",
    "warning",
    hint="Merge the two turns, or restore the one that is missing between them.",
    failing=rows(chat("user: Ping?", "user: Hello?", "assistant: Pong.")),
    passing=rows(chat("user: Tides?", "assistant: tides()", "tool: 06:00", "tool: 18:20", "assistant: Six.")),
)
def role_order(batch: Batch) -> Iterator[Violation]:
    """Two consecutive turns have the same role.

    Some templates raise an error on this, and it often means that a turn was lost. Consecutive tool results
    are fine.
    """

    def repeat(roles: Roles) -> int | None:
        return next((at for at in range(1, len(roles)) if roles[at] == roles[at - 1] != "tool"), None)

    for row, conversation, index in _turns(batch, repeat):
        yield _at_turn(f"This {conversation.roles[index]} turn follows another one", row, conversation, index)


@examples.rule(
    "chat/misplaced-system",
    "warning",
    hint="Move the system turn to the start. If two conversations were joined, split them.",
    failing=rows(chat("user: Ping?", "system: Be brief.", "assistant: Pong.")),
    passing=rows(chat("system: Be brief.", "user: Ping?", "assistant: Pong.")),
)
def misplaced_system(batch: Batch) -> Iterator[Violation]:
    """A system turn comes after the conversation began.

    Depending on the template, such a turn is dropped, is moved to the top, or raises an error.
    """

    def late_system(roles: Roles) -> int | None:
        began = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
        return roles.index("system", began) if "system" in roles[began:] else None

    for row, conversation, index in _turns(batch, late_system):
        # Inside a judged answer it is chat/role-in-answer.
        if not (row.example and row.example.judges_answers and index >= (conversation.prompt_turns or 0)):
            yield _at_turn("This system turn is not at the start", row, conversation, index)


@examples.rule(
    "chat/no-assistant",
    "error",
    hint=(
        "Add the answer, or name the columns with --prompt COLUMN --answer COLUMN. If the rows are prompts "
        "for reinforcement learning, add --task rl."
    ),
    failing=rows(chat("user: Ping?")),
    passing=rows(GOOD_CHAT),
    once="if every row",
    blocking=True,
)
def no_assistant(batch: Batch) -> Iterator[Violation]:
    """A row has no answer to learn.

    Trainers keep the row and train on the question, or on nothing. When every row is only a prompt,
    the file gets one finding. The prompts of reinforcement learning need no answer.
    """
    yield from batch.errors(Cause.NO_ANSWER)
    for roles, pairs in batch.by_roles.items():
        if not roles or not all(role in ROLES for role in roles):
            continue
        for row, conversation in pairs:
            if not _has_answer(conversation) and not conversation.awaits_answer:
                what = "answer" if "assistant" in roles else "conversation"
                yield Violation(f"The {what} has no assistant turn", row, conversation.path)


@examples.rule(
    "chat/no-user",
    "warning",
    hint='Add the user turn. If the turn is an opening greeting, remove it or give it "weight": 0.',
    failing=rows(chat("system: Be brief.", "assistant: Pong.")),
    passing=rows(
        chat({"role": "assistant", "content": "Hi.", "weight": 0}, "user: Ping?", "assistant: Pong.")
    ),
)
def no_user(batch: Batch) -> Iterator[Violation]:
    """The assistant answers before any user has spoken.

    The model learns to give this answer without being asked anything, and some templates raise an error.
    """

    def unprompted(roles: Roles) -> int | None:
        first = roles.index("assistant") if "assistant" in roles else None
        return None if "user" in roles[:first] else first

    for row, conversation, index in _turns(batch, unprompted):
        if not is_weighted_out(conversation.messages[index]):
            yield _at_turn("No user turn comes before this answer", row, conversation, index)


@examples.rule(
    "chat/ends-on-user",
    "warning",
    fix="unsafe",
    hint="Add the answer, or drop the last turn.",
    failing=rows(chat("user: Ping?", "assistant: Pong.", "user: Again?")),
    passing=rows(GOOD_CHAT),
)
def ends_on_user(batch: Batch) -> Iterator[Violation]:
    """The conversation ends with a user turn that has no answer.

    The turn costs tokens and teaches nothing, and often means that the conversation was truncated. The fix
    drops the turn. It is unsafe, because it hides that the answer is missing.
    """
    last_requests = _turns(batch, lambda roles: len(roles) - 1 if roles[-1:] == ("user",) else None)
    for row, conversation, index in last_requests:
        if _has_answer(conversation):
            violation = _at_turn("The last turn is never answered", row, conversation, index)
            violation.edits = _without_last_requests(conversation)
            yield violation


def _without_last_requests(conversation: Conversation) -> list[Remove]:
    """Remove the last user turns, unless one wraps a tool's result or holds the place of an image."""
    turns = [conversation.origin(index).turn for index in range(len(conversation.roles))]
    kept = max(at for at, role in enumerate(conversation.roles) if role != "user") + 1
    contents = [message.get("content") for message in conversation.messages[kept:]]
    is_text = all(isinstance(each, str) and not IMAGE_TAG.search(each) for each in contents)
    is_apart = turns[kept - 1][: len(turns[kept])] != turns[kept]
    is_listed = all(isinstance(turn[-1], int) for turn in turns[kept:])
    return [Remove(turn) for turn in turns[kept:]] if is_text and is_apart and is_listed else []


@examples.rule(
    "chat/unbalanced-think",
    "warning",
    hint="Add the missing tag. An answer that ends while still thinking was probably cut off.",
    failing=rows(chat("user: Is 91 prime?", "assistant: <think>7 times 13. No.")),
    passing=rows(chat("user: Is 91 prime?", "assistant: <think>7 times 13.</think>No.")),
    rare=_THINK_SCREEN,
)
def unbalanced_think(batch: Batch) -> Iterator[Violation]:
    """The <think> tags in an answer do not pair up.

    Templates split the answer at these tags, and the model learns never to stop thinking. Tags
    inside code do not count.
    """
    for row, field in batch.matching(_THINK_SCREEN):
        if field.role not in ANSWER_ROLES:
            continue
        assert row.example is not None
        text, skip = field.text, 0
        if field.role == "assistant" and (field.joined_start or field.joined_end):
            # A pair may span the parts of a turn.
            text = "".join(each.text for each in row.example.fields if each.path[:-2] == field.path[:-2])
        elif any(side.prompt.rstrip().endswith("<think>") for side in row.example.find(Completion)[:1]):
            text, skip = f"<think>{text}", len("<think>")  # The prompt opened the block.
        # Reasoning often leaves a fence open, so tags that pair up as they stand are taken as they stand.
        if _first_unpaired(text) and (tag := _first_unpaired(without_code(text))):
            problem = "is never closed" if tag[0] == "<think>" else "has no <think> before it"
            excerpt = excerpt_at(text, *tag.span()) if tag.start() >= skip else None
            yield Violation(f"{tag[0]} {problem}", row, field.path, excerpt)


def _first_unpaired(text: str) -> re.Match[str] | None:
    opened = None
    for tag in _THINK_TAG.finditer(text):
        if (tag[0] == "<think>") == (opened is not None):
            return opened or tag
        opened = None if opened else tag
    return opened


@examples.rule(
    "chat/bad-weight",
    "error",
    hint="Use 1 to train on a turn and 0 to leave it out, and keep at least one answer.",
    failing=rows(chat("user: Ping?", {"role": "assistant", "content": "Pong.", "weight": 0.5})),
    passing=rows(chat("user: Ping?", {"role": "assistant", "content": "Pong.", "weight": 1})),
)
def bad_weight(batch: Batch) -> Iterator[Violation]:
    """A turn's weight is not 0 or 1, or every answer has weight 0.

    A weight turns a turn's loss on or off, and cannot scale it. If every answer has weight 0, the row has
    nothing to learn from.
    """
    for row, conversation in batch.conversations:
        if conversation.plain:
            continue
        for index, message in enumerate(conversation.messages):
            weight = message.get("weight")
            if weight is not None and (isinstance(weight, bool) or weight not in (0, 1)):
                path = (*conversation.origin(index).turn, "weight")
                yield Violation(f"The weight is {weight!r:.40}, not 0 or 1", row, path)
                break
        else:
            if _has_answer(conversation) and not conversation.answer_turns():
                yield Violation("Every answer has weight 0", row, conversation.path)


@examples.rule(
    "chat/media-count",
    "error",
    hint="Give each image exactly one placeholder.",
    failing=rows(chat("user: <image><image>Which is older?", "assistant: The oak.", images=[PIXEL])),
    passing=rows(chat("user: <image>What is this?", "assistant: An oak.", images=[PIXEL])),
    follows=("chat/media-count",),
    blocking=True,
)
def media_count(batch: Batch) -> Iterator[Violation]:
    """A row has more or fewer image placeholders than images.

    The model's processor raises an error on such a row, often hours into a job. A placeholder is a tag such
    as <image>, or an image part with no source of its own. Images come from the `images` or `image` column.
    If a row has no placeholder at all, its images go before the first user turn's text, as in TRL. In a row
    with no image column, a tag is plain text, unless it is the model's own image token.
    """
    return batch.errors(Cause.MEDIA_COUNT)


@tokens.extend(media_count)
def _rendered_count(batch: Batch) -> Iterator[Violation]:
    return batch.errors(Cause.IMAGE_TOKEN_COUNT)


@examples.extend(bad_weight)
def _marked_parts(batch: Batch) -> Iterator[Violation]:
    for row, path in untrained_parts(batch) if batch.context.is_rewritten else ():
        hint = 'Move the part to a turn of its own with "weight": 0, or let Axolotl read the original file.'
        yield Violation(
            "Part of a turn is marked to carry no loss, but `prepare` masks only whole turns",
            row,
            path,
            hint=hint,
        )
