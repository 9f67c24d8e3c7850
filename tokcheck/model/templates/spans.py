"""Find where each assistant turn lies in rendered text, for a template with no generation blocks.

The conversation is rendered again with marks around the other turns' content. An answer starts
where the text stops agreeing with the generation prompt, and ends at the last end-of-turn marker
before the next mark. Whenever the evidence does not fit, the spans are unknown: none is guessed.
"""

import re
from bisect import bisect_left
from contextlib import suppress
from itertools import accumulate, groupby

from tokcheck.core.example import Message
from tokcheck.core.patterns import regex
from tokcheck.core.row import Span
from tokcheck.model.templates.renderer import TAG, RenderError, SpansUnknownError, TurnMarkers
from tokcheck.model.templates.turn_markers import Render, agreement

# Letters and digits only, so that a mark survives tojson and every other escaping.
_MARK = regex(r"Tkq(\d{1,9})([oc])Qkt")
# Up to here, the whole prompt of each answer after a tool result is rendered.
_FEW_TURNS = 16


def opening_mark(index: int) -> str:
    return f"Tkq{index}oQkt"


def closing_mark(index: int) -> str:
    return f"Tkq{index}cQkt"


class Marked:
    """This is rendered text with marks in it, whose positions it maps back to the plain text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = list(_MARK.finditer(text))
        self.starts = [match.start() for match in self.matches]
        self._removed = list(accumulate((len(match[0]) for match in self.matches), initial=0))
        self._positions: dict[str, list[int]] = {}
        for match in self.matches:
            self._positions.setdefault(match[0], []).append(match.end())

    def plain(self) -> str:
        return _MARK.sub("", self.text)

    def plain_position(self, position: int) -> int:
        return position - self._removed[bisect_left(self.starts, position)]

    def after(self, mark: str) -> int:
        positions = self._positions.get(mark, [])
        if len(positions) != 1:
            raise SpansUnknownError(
                f"the template {'repeats' if positions else 'drops'} a turn next to an assistant turn"
            )
        return positions[0]


def find_spans(
    render: Render, markers: TurnMarkers, messages: list[Message], is_answer: list[bool], text: str
) -> list[Span]:
    """Find a span for each answer. Answers that the template merges into one turn share a span."""
    # Marks at the edges upset a template that tests how content starts or ends. Marks inside do not.
    for inside in (False, True):
        marked_messages = [
            message if is_answer[index] else _mark(message, index, inside)
            for index, message in enumerate(messages)
        ]
        try:
            marked = Marked(render(marked_messages, False))
        except RenderError:
            continue
        if marked.plain() == text:
            return _Search(render, markers, marked_messages, is_answer, marked).spans()
    raise SpansUnknownError("the template's output changes with the other turns' wording")


def _mark(message: Message, index: int, inside: bool) -> Message:
    marks = opening_mark(index), closing_mark(index)
    content = message.get("content", "")
    if isinstance(content, list):
        # Parts that include media. The marks go in the last text part, or in one of their own.
        at = max((at for at, part in enumerate(content) if isinstance(part.get("text"), str)), default=None)
        if at is None:
            return {**message, "content": [*content, {"type": "text", "text": "".join(marks)}]}
        part = {**content[at], "text": _mark_text(content[at]["text"], marks, inside)}
        return {**message, "content": [*content[:at], part, *content[at + 1 :]]}
    return {**message, "content": _mark_text(content, marks, inside)}


def _mark_text(text: str, marks: tuple[str, str], inside: bool) -> str:
    core = text.strip()
    if inside and not core:
        return text
    # Within the outer whitespace, which a template may trim.
    start = len(text) - len(text.lstrip())
    end = start + len(core)
    if inside:
        start = end = (start + end) // 2
    return text[:start] + text[start:end].join(marks) + text[end:]


class _Search:
    """A search locates the answers in one marked rendering."""

    def __init__(
        self,
        render: Render,
        markers: TurnMarkers,
        messages: list[Message],
        is_answer: list[bool],
        marked: Marked,
    ) -> None:
        self._render = render
        self._markers = markers
        self._messages = messages
        self._is_answer = is_answer
        self._marked = marked
        self._text = marked.text
        self._leads: dict[tuple[object, ...], str] = {}

    def spans(self) -> list[Span]:
        spans: list[Span] = []
        for answers, group in groupby(range(len(self._messages)), self._is_answer.__getitem__):
            if answers:
                run = list(group)
                start = self._start(run[0])
                end = self._end(start, run[-1] + 1)
                if spans and start < spans[-1][1]:
                    raise SpansUnknownError("the template moves turns around")
                spans += self._split(start, end, len(run))
        return [
            (self._marked.plain_position(start), self._marked.plain_position(end)) for start, end in spans
        ]

    def _start(self, index: int) -> int:
        header = self._markers.header
        if index == 0:
            found = self._text.find(header, 0, self._next_mark(0)) if header else -1
            if found < 0:
                raise SpansUnknownError("the conversation opens with an assistant turn that has no header")
            return found + len(header)

        anchor, lead = self._lead(index)
        agreed = agreement(lead, self._text, anchor)
        start = anchor + agreed
        if header in lead[:agreed]:
            return start
        found = self._text.find(header, anchor, self._next_mark(start))
        if found >= 0 and not TAG.sub("", self._text[start:found]).strip():
            return max(start, found + len(header))
        if self._messages[index - 1]["role"] == "tool":
            return start  # Some templates let an answer follow a tool's result with no new header.
        raise SpansUnknownError("one of them has no header")

    def _lead(self, index: int) -> tuple[int, str]:
        """Find where the last mark before an answer ends, and what follows it in the generation prompt."""
        previous, mark = self._messages[index - 1], closing_mark(index - 1)
        anchor, content = self._marked.after(mark), previous.get("content")
        # Rendering every prefix would take quadratic time, and like turns are followed by like text.
        key = (
            previous["role"],
            tuple(previous),
            content.rpartition(mark)[2] if isinstance(content, str) else None,
        )
        is_plain = len(previous) == 2 and isinstance(content, str) and previous["role"] == "user"
        lead = self._leads.get(key)
        if lead is not None and (is_plain or (index > _FEW_TURNS and self._fits(lead, anchor))):
            return anchor, lead
        if index > _FEW_TURNS:
            # What follows may have a value of the turn's own, such as the id of its call.
            with suppress(SpansUnknownError):
                last, lead = self._prompt_ending(self._around(index), mark)
                if last == mark and self._fits(lead, anchor):
                    return anchor, lead
        last, lead = self._prompt_ending(self._messages[:index], mark)
        if last == mark:
            self._leads[key] = lead
        return self._marked.after(last), lead

    def _prompt_ending(self, messages: list[Message], mark: str) -> tuple[str, str]:
        """Render the prompt after these turns, and give its last mark and the text after that."""
        try:
            prompt = Marked(self._render(messages, True))
        except RenderError as error:
            raise SpansUnknownError(
                f"the template refuses the turns that come before an assistant turn ({error})"
            ) from None
        prompt.after(mark)
        return prompt.matches[-1][0], prompt.text[prompt.matches[-1].end() :]

    def _around(self, index: int) -> list[Message]:
        """List the turns before the first answer, and those from the answer before this one."""
        first = self._is_answer.index(True)
        last = next((at for at in range(index - 1, first, -1) if self._is_answer[at]), first)
        return self._messages[:first] + self._messages[last:index]

    def _fits(self, lead: str, anchor: int) -> bool:
        """Tell whether the text agrees with a lead that came from other turns, up to the answer."""
        agreed, header = lead[: agreement(lead, self._text, anchor)], self._markers.header
        return header in agreed if header and header in lead else agreed.rstrip() == lead.rstrip()

    def _next_mark(self, position: int) -> int:
        starts = self._marked.starts
        index = bisect_left(starts, position)
        return starts[index] if index < len(starts) else len(self._text)

    def _end(self, start: int, following: int) -> int:
        is_last = following == len(self._messages)
        bound = self._next_mark(start)
        if not is_last:
            self._marked.after(opening_mark(following))
            content = self._messages[following].get("content")
            unmarked = (
                content.partition(opening_mark(following))[0].lstrip() if isinstance(content, str) else ""
            )
            if self._text.endswith(unmarked, start, bound):
                bound -= len(unmarked)

        if bound == len(self._text) and not self._markers.closes_last_turn:
            return self._trim(start, bound)
        if end := self._last_marker_end(start, bound):
            return end
        if bound == len(self._text):
            return self._trim(start, bound)
        if not self._markers.end_markers:
            for joint in self._markers.joints:
                if self._text[start:bound].rstrip().endswith(joint.rstrip()):
                    return self._trim(start, self._trim(start, bound) - len(joint.rstrip()))
        raise SpansUnknownError("one of them has no end marker")

    def _last_marker_end(self, start: int, bound: int) -> int | None:
        found = ((self._text.rfind(marker, start, bound), marker) for marker in self._markers.end_markers)
        return max((at + len(marker) for at, marker in found if at >= 0), default=None)

    def _trim(self, start: int, end: int) -> int:
        return start + len(self._text[start:end].rstrip())

    def _split(self, start: int, end: int, turns: int) -> list[Span]:
        """Part a run of answers, leaving out the headers between them."""
        if turns == 1:
            return [(start, end)]
        markers = self._markers

        def cuts_at(separators: tuple[str, ...]) -> list[re.Match[str]]:
            pattern = re.compile("|".join(map(re.escape, separators)) or "(?!)")
            return [cut for cut in pattern.finditer(self._text, start, end) if cut.end() < end]

        cuts = cuts_at((markers.header,) if markers.header else markers.end_markers)
        if not cuts and not (markers.header and self._last_marker_end(start, end - 1)):
            return [(start, end)] * turns
        cuts = cuts or cuts_at(markers.end_markers)
        if len(cuts) != turns - 1:
            raise SpansUnknownError("several assistant turns follow each other, and cannot be told apart")
        spans = []
        for cut in cuts:
            closed = self._last_marker_end(start, cut.end()) if markers.closes_last_turn else None
            spans.append((start, closed or self._trim(start, cut.start())))
            start = cut.end()
        return [*spans, (start, end)]
