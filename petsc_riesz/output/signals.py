"""Signals that ask a run to stop in good order."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from types import FrameType
from typing import NoReturn


class Terminated(SystemExit):
    """A signal stopped the run. Uncaught, it ends Python with the status that shells use for that signal."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(128 + number)
        self.message = message


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the run on all ranks together."""


class Listener:
    """Notes the `signals` until `cleanup` closes. Python lets only the main thread do so."""

    def __init__(self, signals: Iterable[int], cleanup: ExitStack) -> None:
        self.heard = 0
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            before = signal.signal(number, self._note)
            cleanup.callback(signal.signal, number, signal.SIG_DFL if before is None else before)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.heard == signal.SIGINT:  # the user will not wait for the step to end
            raise KeyboardInterrupt
        self.heard = number


def stop(number: int, time: float, advice: str) -> NoReturn:
    message = f"stopped by {signal.Signals(number).name} at t = {time:.6g}: {advice}"
    raise Interrupted(message) if number == signal.SIGINT else Terminated(number, message)
