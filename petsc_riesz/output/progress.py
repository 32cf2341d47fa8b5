"""A progress bar on a terminal, and plain lines in a batch log."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from ..run.run import Run
from ..run.solve import Observer


class Progress(Observer):
    """Rank 0 writes to standard error. A run shorter than `delay` seconds shows nothing.

    In a log, the pause between lines starts at `delay` and doubles up to five minutes.
    """

    def __init__(self, delay: float = 2.0) -> None:
        self._delay = delay

    def start(self, run: Run, cleanup: ExitStack) -> None:
        self._bar: Any = None
        self._again = ""
        self._origin: tuple[float, float] | None = None
        self._pause, self._due = self._delay, run.seconds + self._delay
        cleanup.callback(lambda: self._bar is None or self._bar.close())

    def rewind(self, run: Run) -> None:
        self._origin, self._again = None, ", going over it again"

    def watch(self, run: Run) -> None:
        self._origin = self._origin or (run.time, run.seconds)
        time, seconds = self._origin
        if run.comm.rank or run.finished or run.time == time or run.seconds < self._due:
            return
        left = (run.seconds - seconds) * (run.end - run.time) / (run.time - time)
        status = f"step {run.step}, t = {run.time:.6g} of {run.end:g}, about {left:.0f} s left{self._again}"
        if sys.stderr.isatty():
            self._show(run.time / run.end, status)
        else:
            print(status, file=sys.stderr, flush=True)
            self._pause = min(2 * self._pause, 300)
            self._due = run.seconds + self._pause

    def _show(self, share: float, status: str) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(desc=status, total=1, initial=share, leave=False, bar_format=layout)
        self._bar.set_description_str(status, refresh=False)
        self._bar.update(share - self._bar.n)
