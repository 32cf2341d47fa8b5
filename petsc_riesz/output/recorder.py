"""Output, the observer that writes fields, pictures and checkpoints."""

from __future__ import annotations

import math
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from mpi4py import MPI

from ..errors import ConvergenceError, InputError, suggestion
from ..evolution.result import Result
from ..evolution.run import Run
from ..evolution.solve import Observer
from . import formats, pictures
from .checkpoint import Checkpoint
from .files import check_writable
from .frames import Frames

_FIELDS: dict[str, Callable[[Path, Frames], None]] = {
    ".h5": formats.write_hdf5,
    ".pvd": formats.write_pvd,
    ".vti": formats.write_vti,
    ".npy": formats.write_npy,
}
_PICTURES = {**dict.fromkeys(pictures.STILL, pictures.write_picture), ".gif": pictures.write_animation}
_SERIES = (".h5", ".pvd", ".gif")  # the others hold the last state


class Terminated(SystemExit):
    """SIGTERM stopped the run after a checkpoint. Uncaught, it ends Python with the usual status."""

    def __init__(self, message: str) -> None:
        super().__init__(128 + signal.SIGTERM)
        self.message = message


class Output(Observer):
    """Writes `files` once the run has worked; their endings choose the formats.

    A time series holds every `every`-th step and the last: by default about 100. The `checkpoint`
    is written every `checkpoint_seconds`, on SIGTERM and at the end. If it exists, the run resumes.
    """

    def __init__(
        self,
        *files: str | os.PathLike[str],
        every: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 600.0,
    ) -> None:
        self.files = [Path(file) for file in files]
        self._checkpoint_path = None if checkpoint is None else Path(checkpoint)
        self._every, self._seconds = every, checkpoint_seconds
        self._series = [path for path in self.files if path.suffix.lower() in _SERIES]
        self._paths = [self._checkpoint_path, *self.files] if self._checkpoint_path else self.files
        self.resumed_at: float | None = None  # the time of the checkpoint that the run started from
        for path in self.files:
            if path.suffix.lower() not in _FIELDS | _PICTURES:
                raise InputError(
                    f"{path}: unknown kind of output: {suggestion(path.suffix, _FIELDS | _PICTURES)}"
                )
        if not self._paths or len({path.resolve() for path in self._paths}) < len(self._paths):
            raise InputError("each output and the checkpoint needs a file name of its own")
        if every is not None and every < 1:
            raise InputError(f"every is {every}: it must be a number of steps, at least 1")

    def start(self, run: Run, cleanup: ExitStack) -> None:
        for path in self._paths:
            check_writable(path, run.comm)
        if any(path.suffix.lower() == ".h5" for path in self.files):
            formats.check_hdf5()
        self._frames = Frames(Path(f"{self._paths[0]}.frames"), run.grid, run.slabs)
        self._stride = self._every or (math.ceil(run.end / run.stepper.size / 100.001) if run.stepper else 1)
        self._checkpoint = checkpoint = self._checkpoint_path and Checkpoint(
            self._paths[0], run, self._frames
        )
        self.resumed_at = run.time if checkpoint and checkpoint.restore() else None
        cleanup.callback(lambda: self._frames.remove(but=checkpoint.saved_frames if checkpoint else ()))
        self._first_step, self._saved_at, self._terminated = run.step, run.seconds, False
        if checkpoint and threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, self._note_signal)
            cleanup.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL if before is None else before)

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        self._terminated = True

    def record(self, run: Run) -> None:
        if self._series and run.step % self._stride == 0:
            self._frames.add(run.step, run.time, run.slab)
        if not self._checkpoint:
            return
        self._checkpoint.remember()
        # The signal may reach one rank only, and the ranks' clocks differ.
        wish = 2 if self._terminated else run.finished or run.seconds - self._saved_at >= self._seconds
        wish = run.comm.allreduce(int(wish), MPI.MAX)
        if wish and run.step > self._first_step:
            self._checkpoint.save()
            self._saved_at = run.seconds
        if wish == 2:
            raise Terminated(
                f"stopped by SIGTERM at t = {run.time:.6g}: "
                f"run the same again to resume from {self._checkpoint.path}"
            )

    def finish(self, run: Run, result: Result) -> None:
        try:
            self._write(run, self.files)
        except Exception as error:
            self._frames.keep = True
            error.add_note(f"The run's states remain as .npy files in {self._frames.folder}.")
            raise

    def fail(self, run: Run, error: ConvergenceError) -> None:
        """The series up to a failure shows what went wrong. It must not replace an earlier one."""
        if run.step and self._series:
            paths = [path.with_suffix(f".partial{path.suffix}") for path in self._series]
            self._write(run, paths)
            error.add_note(f"The steps before that are in {', '.join(map(str, paths))}.")

    def _write(self, run: Run, paths: list[Path]) -> None:
        if paths:
            self._frames.add(run.step, run.time, run.slab)
        title, masked = Path(run.problem.name).name, run.fields.outside is not None
        for path in paths:
            if (suffix := path.suffix.lower()) in _FIELDS:
                _FIELDS[suffix](path, self._frames)
            else:
                _PICTURES[suffix](path, self._frames, title, masked)
