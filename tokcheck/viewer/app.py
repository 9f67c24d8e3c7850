"""The viewer's main screen has a status line, the list of rows, and the chosen row."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer, Static

from tokcheck.commands.view.details import Detail
from tokcheck.commands.view.rows import Filters, Order
from tokcheck.commands.view.session import Session
from tokcheck.core.errors import TokcheckError
from tokcheck.core.wording import count
from tokcheck.report.lines import Line, Prose, styled
from tokcheck.viewer.choices import Choice, filter_choices, filter_words, length_choices, parse_lengths
from tokcheck.viewer.fitting import fitted
from tokcheck.viewer.row_page import RowPage
from tokcheck.viewer.screens import Menu, Question, Reading
from tokcheck.viewer.summary import Summary
from tokcheck.viewer.widgets import RowList, TextPane

# From this many columns, the list stands beside the row and not above it.
_WIDE = 120
_MOST_WORDS = 30
_TICK_SECONDS, _SEARCH_SECONDS = 0.1, 0.07
_ORDERS: tuple[Order, ...] = ("file", "longest", "shortest")
_KEYS = {
    "↑ ↓  j k": "Choose a row. PgUp, PgDn, Home and End go further.",
    "Tab": "Switch between the list and the row, to scroll the row.",
    "n  p": "Go to the next or the previous finding.",
    "g": "Go to a row by its number.",
    "/": "Search the text of every row, in any letter case.",
    "f": "Filter by severity, rule, source or split.",
    "l": "Filter by length, such as 100-500 or >1024.",
    "h": "Show a histogram of the lengths.",
    "s": "Sort by length: longest first, shortest first, or as saved.",
    "Esc": "Clear the search and the filters.",
    "x": "Show the rows after their safe fixes. No file is changed.",
    "i": "Show each token's id.",
    "r": "Show the report, with findings about the model and whole files.",
    "q": "Quit.",
}
_LEGEND = (
    "Each shade is one token. Green tokens carry loss, and red ones are past the limit. "
    "In the list, E, W and I stand for a row's worst finding: an error, a warning or an info."
)
# The eight colours that the reports name, from black to white. In Textual's own, red and magenta are alike.
_PALETTE = [
    *((26, 26, 26), (255, 123, 114), (98, 210, 131), (230, 184, 79)),
    *((121, 180, 255), (210, 168, 255), (86, 212, 221), (228, 233, 239)),
]
_COLOURS = TerminalTheme(_PALETTE[0], _PALETTE[-1], _PALETTE)


class Browser(Screen[None]):
    DEFAULT_CSS = """
    #status { height: 1; padding: 0 1; background: $panel; text-wrap: nowrap; text-overflow: ellipsis; }
    RowList { height: 30%; min-height: 4; background: $surface; }
    #row { height: 1fr; padding-left: 1; border-top: solid $panel; }
    .wide { layout: horizontal; }
    .wide RowList { width: 36%; height: 1fr; }
    .wide #row { width: 1fr; border-top: none; border-left: solid $panel; }
    #row:focus { border-top: solid $primary; }
    .wide #row:focus { border-top: none; border-left: solid $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "finding(1)", "Next"),
        Binding("p,N", "finding(-1)", show=False),
        # With priority, a question opens before the next key is read, however fast that comes.
        Binding("slash", "search", "Search", priority=True),
        Binding("f", "filter", "Filter"),
        Binding("s", "sort", "Sort"),
        Binding("h", "histogram", "Lengths"),
        Binding("x", "fixes", "Fixed"),
        Binding("r", "report", "Report"),
        Binding("question_mark", "help", "Help"),
        Binding("q", "app.quit", "Quit"),
        Binding("l", "lengths", show=False, priority=True),
        Binding("g", "go", show=False, priority=True),
        Binding("i", "ids", show=False),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self, session: Session[Summary]) -> None:
        super().__init__()
        self._session, self._table = session, session.table
        self._limit = min(filter(None, (job.context.limit for job in session.plan.checked)), default=None)
        self.filters: Filters = Filters()
        self.order: Order = "file"
        self._with_ids = self._applies_fixes = self._has_seen_the_end = False
        self.rows, self.row = RowList(session.table, session.plan), TextPane(self._row_lines, id="row")
        self._page: RowPage | None = None
        # The row that is shown, which lags behind the cursor while a key is held down.
        self._shown: int | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield Container(self.rows, self.row)
        footer = Footer()
        footer.compact = True  # Or the keys would not fit in 80 columns.
        yield footer

    def on_mount(self) -> None:
        self.rows.focus()
        self._session.poll()
        self._take_news()
        if not len(self._table) and self._session.is_checking:
            self._load(self._session.details.read_first)
        self.set_interval(_TICK_SECONDS, self._tick)

    def on_resize(self, event: events.Resize) -> None:
        self.query_one(Container).set_class(event.size.width >= _WIDE, "wide")

    def _tick(self) -> None:
        has_news = self._session.poll()
        if self._table.search_on(self.filters.search, _SEARCH_SECONDS) or has_news:
            self._take_news()

    def _take_news(self) -> None:
        # At the top of the list the cursor stays there, so that a sorted list shows its first row.
        self._list_rows(keeps_row=self.rows.cursor > 0)
        if not (self._session.is_checking or self._has_seen_the_end):
            self._has_seen_the_end = True
            self._show_row(keeps_place=True)  # It may have turned out to be a duplicate.
            if self._session.failure or not len(self._table):
                self.action_report()

    def _list_rows(self, keeps_row: bool) -> None:
        self.rows.show(self._table.select(self.filters, self.order), keeps_row)
        if self.rows.chosen is None:
            self.row.lay_out()
        self._draw_status()

    def _draw_status(self) -> None:
        session, filtered = self._session, ", ".join(filter_words(self.filters))
        rows = f"{len(self.rows.positions):,} of " * bool(filtered) + count(len(self._table), "row")
        parts: list[Line] = [[(rows, "bold"), (f": {filtered}" * bool(filtered), "yellow")]]
        parts += [[(f"{self.order} first", "yellow")]] * (self.order != "file")
        parts += [[("after the safe fixes", "green")]] * self._applies_fixes
        parts += [["searching"]] * self._table.is_searching
        if session.is_checking:
            parts.append(
                [f"checking, {session.progress:.0%}" if session.progress < 1 else "comparing the rows"]
            )
        else:
            parts.append(session.summary.verdict if session.summary else [("The check stopped", "bold red")])
        self.query_one("#status", Static).update(Text(" │ ").join(map(styled, parts)))

    def on_row_list_moved(self) -> None:
        self.call_after_refresh(self._catch_up)

    def _catch_up(self) -> None:
        if self._shown != self.rows.chosen:
            self._show_row()

    def _show_row(self, keeps_place: bool = False, seeks_finding: bool = False) -> None:
        """Show the chosen row from its top, or from the text or the finding that the user is looking for."""
        keeps_place = keeps_place and self._shown == self.rows.chosen
        self._shown = position = self.rows.chosen
        self._load(
            lambda: None if position is None else self._session.details.read(position, self._applies_fixes)
        )
        if not keeps_place:
            sought = self._visible_part(self.row.lines).casefold()
            hits = [
                at for at, text in enumerate(self.row.lines) if sought and sought in text.plain.casefold()
            ]
            is_sought = seeks_finding or self.filters.rule or self.filters.severity
            findings = self.row.finding_lines() if is_sought else []
            named = [at for at in findings if (self.filters.rule or "") in self.row.lines[at].plain]
            self.row.reveal(next(iter(named or findings or hits), 0))

    def _load(self, read: Callable[[], Detail | None]) -> None:
        try:
            detail = read()
            self._page = RowPage(detail) if detail else None
            self.row.lay_out()
        except Exception as error:  # Textual would print a traceback, with the rows in its variables.
            self.app.exit(error)

    def _row_lines(self, width: int) -> Iterable[Text]:
        if self._page is None:
            is_busy = self._session.is_checking or self._table.is_searching
            none = "No row meets the filters. Esc clears them." if len(self._table) else "There are no rows."
            return fitted([Prose([("Reading the rows..." if is_busy else none, "dim")])], width)
        lines = list(self._page.lines(width, self._with_ids))
        sought = self._visible_part(lines)
        for text in lines if sought else ():
            text.highlight_words([sought], "black on yellow", case_sensitive=False)
        return lines

    def _visible_part(self, lines: list[Text]) -> str:
        """Give the searched text or, if a line break falls inside it, its longest part on one line."""
        if not self.filters.search:
            return ""
        words = self.filters.search.split(" ")[:_MOST_WORDS]
        shown = "\n".join(each.plain for each in lines).casefold()
        parts = (
            " ".join(part) for size in range(len(words), 0, -1) for part in (words[:size], words[-size:])
        )
        return next((part for part in parts if part.casefold() in shown), "")

    def _apply(self, filters: Filters | None) -> None:
        if filters is not None:
            self.filters = filters
            self._table.search_on(filters.search, _SEARCH_SECONDS)
            self._list_rows(keeps_row=filters == Filters())
            self._show_row()

    def _say(self, message: str) -> None:
        self.notify(message, markup=False, timeout=3)

    def action_finding(self, step: int) -> None:
        """Go to the next finding that is off the screen in this row, or else to the next row that has one."""
        top, height = self.row.scroll_offset.y, self.row.size.height
        lines = self.row.finding_lines() if self._shown == self.rows.chosen else []
        unseen = [at for at in lines if (at >= top + height if step > 0 else at < top)]
        if unseen:
            self.row.reveal(unseen[0 if step > 0 else -1])
            return
        marked = np.flatnonzero(self._table.has_finding(self.rows.positions))
        ahead = marked[marked > self.rows.cursor] if step > 0 else marked[marked < self.rows.cursor][::-1]
        if len(ahead):
            self.rows.move(int(ahead[0]))
            self._show_row(seeks_finding=True)
        else:
            so_far = " so far" * self._session.is_checking
            self._say(f"No {'later' if step > 0 else 'earlier'} row has a finding{so_far}.")

    async def action_search(self) -> None:
        def searched(text: str | None) -> None:
            self._apply(None if text is None else replace(self.filters, search=text))

        await self.app.push_screen(Question("Search for", self.filters.search), searched)

    async def action_lengths(self) -> None:
        def answered(text: str | None) -> None:
            lengths = parse_lengths(text or "")
            if text and not lengths:
                self._say("Give a range of tokens, such as 100-500, >1024 or <50.")
            elif text is not None:
                self._apply(replace(self.filters, lengths=lengths))

        await self.app.push_screen(Question("Length in tokens, such as 100-500 or >1024"), answered)

    async def action_go(self) -> None:
        def answered(text: str | None) -> None:
            digits = (text or "").replace(",", "").strip()
            number = int(digits) if digits.isdecimal() and len(digits) < 19 else 0
            position = self._table.position_of(self.rows.chosen, number)
            if position is not None:
                if position not in self.rows.positions:
                    self._apply(Filters())
                self.rows.move(int(np.flatnonzero(self.rows.positions == position)[0]))
            elif text:
                self._say("This file has no such row" + " so far" * self._session.is_checking + ".")

        await self.app.push_screen(Question("Go to row"), answered)

    def action_filter(self) -> None:
        self._offer("Filter", list(filter_choices(self._table, self.filters, self._limit)))

    def action_histogram(self) -> None:
        if choices := list(length_choices(self._table, self.filters, self._limit)):
            self._offer("Lengths", choices)
        else:
            has_model = any(job.context.model for job in self._session.plan.files)
            self._say("None of these rows has tokens." if has_model else "Add --model to see the lengths.")

    def _offer(self, title: str, choices: list[Choice]) -> None:
        self.app.push_screen(
            Menu(title + " (of the rows so far)" * self._session.is_checking, choices), self._apply
        )

    def action_sort(self) -> None:
        self.order = _ORDERS[(_ORDERS.index(self.order) + 1) % len(_ORDERS)]
        self._list_rows(keeps_row=False)

    def action_clear(self) -> None:
        self._apply(Filters())

    def action_fixes(self) -> None:
        self._applies_fixes = not self._applies_fixes
        self._show_row(keeps_place=True)
        self._draw_status()

    def action_ids(self) -> None:
        self._with_ids = not self._with_ids
        self.row.lay_out()

    def action_report(self) -> None:
        session = self._session
        if session.is_checking:
            self._say("The report comes when every row has been checked.")
            return
        stopped: list[Line] = [Prose([("The check stopped: ", "bold red"), str(session.failure)])]
        self.app.push_screen(Reading("Report", session.summary.report if session.summary else stopped))

    def action_help(self) -> None:
        keys: list[Line] = [[(f" {key:<10}", "bold"), meaning] for key, meaning in _KEYS.items()]
        self.app.push_screen(Reading("Keys", [*keys, [], Prose([" ", _LEGEND])]))


class Viewer(App[Exception]):
    TITLE = "tokcheck"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, session: Session[Summary]) -> None:
        super().__init__()
        self.browser, self.ansi_theme_dark = Browser(session), _COLOURS

    def get_default_screen(self) -> Screen[None]:
        return self.browser


def browse(session: Session[Summary]) -> None:
    """Run the viewer until the user quits. Raise any error that stopped it or the check."""
    viewer = Viewer(session)
    if error := viewer.run() or session.failure:
        raise error
    if viewer.return_code:
        raise TokcheckError("The viewer failed. Please report the error above.")
