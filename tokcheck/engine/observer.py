"""A run tells a person what it is doing through an observer."""

from contextlib import ExitStack
from typing import Protocol


class Observer(Protocol):
    def resolving(self, model: str) -> None: ...

    def begin(self, activity: str, total: int | None) -> None:
        """Start an activity. `total` is None for work that cannot be measured."""

    def advance(self, amount: int) -> None: ...

    def notice(self, message: str) -> None: ...


class SilentObserver(ExitStack):
    def resolving(self, model: str) -> None: ...

    def notice(self, message: str) -> None: ...

    def begin(self, activity: str, total: int | None) -> None: ...

    def advance(self, amount: int) -> None: ...
