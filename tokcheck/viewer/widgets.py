"""The two panes draw only the lines that are on the screen, so their cost does not grow with the data."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import ClassVar

import numpy as np
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tokcheck.commands.view.rows import Positions, RowTable
from tokcheck.engine.plan import Plan
from tokcheck.report.lines import SEVERITY_STYLES, styled
from tokcheck.report.visible import visible
from tokcheck.viewer.fitting import begins_finding

_NARROWEST = 20
_NAME_WIDTH = 14
# How many lines stay above one that is scrolled to.
_CONTEXT = 3


class Pane(ScrollView, can_focus=True):
    DEFAULT_CSS = "Pane { overflow-x: hidden; overflow-y: scroll; scrollbar-size-vertical: 1; }"

    @property
    def room(self) -> int:
        return max(_NARROWEST, self.scrollable_content_region.width)

    def strip(self, text: Text) -> Strip:
        segments = Strip(text.render(self.app.console)).apply_style(self.rich_style)
        return segments.adjust_cell_length(self.scrollable_content_region.width, self.rich_style)


class TextPane(Pane):
    """A text pane shows lines that are laid out again whenever its width changes."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "scroll_up", show=False),
        Binding("j", "scroll_down", show=False),
    ]

    def __init__(self, lay_out: Callable[[int], Iterable[Text]], id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Text] = []
        self._lay_out = lay_out

    def on_resize(self) -> None:
        self.lay_out()

    def lay_out(self) -> None:
        self.lines = list(self._lay_out(self.room))
        self.virtual_size = Size(self.room, len(self.lines))
        self.refresh()

    def reveal(self, line: int) -> None:
        """Scroll to the top if this line and a few more can be seen from there, and otherwise to the line."""
        top = 0 if line + _CONTEXT < self.size.height else line - _CONTEXT
        self.scroll_to(y=top, animate=False, force=True, immediate=True)

    def finding_lines(self) -> list[int]:
        return [at for at, text in enumerate(self.lines) if begins_finding(text)]

    def render_line(self, y: int) -> Strip:
        at = self.scroll_offset.y + y
        return self.strip(self.lines[at] if at < len(self.lines) else Text())


class RowList(Pane):
    """The list has a line for each row that meets the filters, under a line of headings."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False),
        Binding("down,j", "step(1)", show=False),
        Binding("pageup", "turn(-1)", show=False),
        Binding("pagedown", "turn(1)", show=False),
        Binding("home", "first", show=False),
        Binding("end", "last", show=False),
    ]

    class Moved(Message):
        """The cursor is on another row, or on none."""

    def __init__(self, table: RowTable, plan: Plan) -> None:
        super().__init__()
        self._table, self._plan = table, plan
        self.positions: Positions = np.zeros(0, np.int64)
        self.cursor = 0

    @property
    def chosen(self) -> int | None:
        return int(self.positions[self.cursor]) if len(self.positions) else None

    def show(self, positions: Positions, keeps_row: bool) -> None:
        """List these rows. The cursor stays on its row if it `keeps_row` and that is among them."""
        chosen, on_screen = self.chosen, max(0, min(self.cursor - self.scroll_offset.y, self.size.height - 2))
        same = np.flatnonzero(positions == (chosen if keeps_row else None))
        before, self.positions, self.cursor = self.cursor, positions, int(same[0]) if len(same) else 0
        self.virtual_size = Size(self.room, len(positions) + 1)
        if self.cursor != before or not len(same):
            self.scroll_to(y=max(0, self.cursor - on_screen), animate=False, force=True, immediate=True)
        self.refresh()
        if self.chosen != chosen:
            self.post_message(self.Moved())

    def move(self, cursor: int) -> None:
        cursor = max(0, min(cursor, len(self.positions) - 1))
        if cursor != self.cursor:
            self.cursor = cursor
            self.post_message(self.Moved())
        # The region takes in the line above, which the headings may cover.
        self.scroll_to_region(Region(0, cursor, 1, 2), animate=False, force=True, immediate=True)
        self.refresh()

    def action_step(self, rows: int) -> None:
        self.move(self.cursor + rows)

    def action_turn(self, pages: int) -> None:
        self.move(self.cursor + pages * max(1, self.size.height - 1))

    def action_first(self) -> None:
        self.move(0)

    def action_last(self) -> None:
        self.move(len(self.positions))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            self.move(self.scroll_offset.y + offset.y - 1)

    def render_line(self, y: int) -> Strip:
        at = self.scroll_offset.y + y - 1
        if not y:
            return self.strip(self._columns(" ", "File", "Row", "Tokens", " ", "Text", "bold"))
        return self.strip(self._row(at) if at < len(self.positions) else Text())

    def _row(self, at: int) -> Text:
        place, length, worst, preview = self._table.listing(int(self.positions[at]))
        job, is_chosen = self._plan.files[place.file], at == self.cursor
        is_over = bool(length and job.context.limit and length > job.context.limit)
        text = self._columns(
            ">" if is_chosen else " ",
            job.source.split or PurePath(job.source.path).name,
            f"{place.row:,}",
            ("" if length is None else f"{'✂' * is_over}{length:,}", "red" * is_over),
            (worst[0].upper(), SEVERITY_STYLES[worst]) if worst else " ",
            preview,
        )
        if is_chosen:
            text.pad_right(self.room)
            text.stylize("bold on #1f4a7a" if self.has_focus else "on #333a45")
        return text

    def _columns(
        self,
        cursor: str,
        file: str,
        row: str,
        tokens: str | tuple[str, str],
        severity: str | tuple[str, str],
        preview: str,
        style: str = "",
    ) -> Text:
        name = Text(visible(_short_name(file)), "dim")
        name.truncate(_NAME_WIDTH, overflow="ellipsis", pad=True)
        number, size = Text(row), styled([tokens])
        number.align("right", max(3, len(f"{len(self._table):,}")))
        size.align("right", max(6, size.cell_len))
        columns = [
            *[name] * (len(self._plan.checked) > 1),
            number,
            *[size] * any(job.context.model for job in self._plan.files),
            styled([severity]),
            styled([preview]),
        ]
        text = Text(cursor) + Text(" ").join(columns)
        text.stylize(style)
        return text


def _short_name(file: str) -> str:
    """Shorten a file's name to the parts that tell it from its neighbours."""
    stem = file if len(file) <= _NAME_WIDTH else re.sub(r"-of-\d+|\.\w+$", "", file)
    return stem if len(stem) <= _NAME_WIDTH else f"{stem[:6]}…{stem[7 - _NAME_WIDTH :]}"
