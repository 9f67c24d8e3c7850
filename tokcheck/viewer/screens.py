"""These screens open over the rows: a menu, a question, and a page of text."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from tokcheck.commands.view.rows import Filters
from tokcheck.report.lines import Line, styled
from tokcheck.viewer.choices import Choice
from tokcheck.viewer.fitting import fitted
from tokcheck.viewer.widgets import TextPane

_CLOSE = Binding("escape,q", "dismiss", "Close")


class Menu(ModalScreen[Filters]):
    BINDINGS: ClassVar[list[BindingType]] = [_CLOSE]
    DEFAULT_CSS = """
    Menu { align: center middle; }
    Menu OptionList { width: 78; max-width: 100%; max-height: 100%; }
    Menu OptionList:focus { border: round $primary; }
    Menu OptionList > .option-list--option-disabled { color: $foreground; }
    """

    def __init__(self, title: str, choices: list[Choice]) -> None:
        super().__init__()
        self._title, self._choices = title, choices

    def compose(self) -> ComposeResult:
        options = OptionList(*(Option(styled(line), disabled=own is None) for line, own in self._choices))
        options.border_title, options.border_subtitle = self._title, "Enter lists these rows. Esc closes."
        options.highlighted = next(at for at, each in enumerate(self._choices) if each.filters is not None)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._choices[event.option_index].filters)


class Question(ModalScreen[str]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]
    DEFAULT_CSS = """
    Question { align: center bottom; background: transparent; }
    Question Input, Question Input:focus { border: round $primary; }
    """

    def __init__(self, title: str, answer: str = "") -> None:
        super().__init__()
        self._title, self._answer = title, answer

    def compose(self) -> ComposeResult:
        field = Input(self._answer)
        field.border_title = self._title
        yield field

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Input))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Reading(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [_CLOSE]
    DEFAULT_CSS = "Reading TextPane { border: round $primary; background: $background; }"

    def __init__(self, title: str, lines: list[Line]) -> None:
        super().__init__()
        self._title, self._lines = title, lines

    def compose(self) -> ComposeResult:
        pane = TextPane(partial(fitted, self._lines))
        pane.border_title, pane.border_subtitle = self._title, "Esc closes."
        yield pane
