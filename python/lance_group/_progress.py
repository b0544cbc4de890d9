"""One line on standard error that says how a long write is getting on."""

import sys
import time
from collections.abc import Callable
from typing import Self

_QUIET_SECONDS = 1.0
_INTERVAL_SECONDS = 0.25


class Progress:
    """Shows nothing for a write that takes under a second.

    `shown` is True, False, or None for only in a terminal or a notebook.
    """

    def __init__(self, task: str, shown: bool | None) -> None:
        self.rows = 0
        self.total: int | None = None
        self._task = task
        self._shown = _is_watched() if shown is None else shown
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._drawn = False
        self._followed: Callable[[], int] = lambda: 0

    def follow(self, written: Callable[[], int]) -> None:
        """Counts as rows, too, how far `written` rises from now on."""
        before = written()
        self._followed = lambda: written() - before

    def tick(self) -> None:
        """Draws the line if it is time to."""
        if self._shown and time.monotonic() >= self._due:
            self._due = time.monotonic() + _INTERVAL_SECONDS
            self._draw("")

    def _draw(self, end: str) -> None:
        of_total = f" of {self.total:,}" if self.total else ""
        count = self.rows + self._followed()
        rows = f"{count:,}{of_total} rows, " if count else ""
        seconds = time.monotonic() - self._started
        print(f"\r{self._task}: {rows}{seconds:.0f} s", end=end, file=sys.stderr, flush=True)
        self._drawn = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._drawn:
            self._draw(", stopped\n" if failure else ", done\n")


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
