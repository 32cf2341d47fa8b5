"""Output, the observer that writes fields, pictures and checkpoints."""

from __future__ import annotations

import math
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from mpi4py import MPI

from ..config.settings import Settings
from ..errors import ConvergenceError, InputError, suggestion
from ..problems.problem import Problem
from ..run.result import Result
from ..run.run import Run
from ..run.solve import Observer
from . import formats, pictures, signals
from .checkpoint import Checkpoint
from .files import claim
from .frames import Frames

_WRITERS: dict[str, Callable[[Path, Frames, Run], None]] = {
    ".h5": formats.write_hdf5,
    ".pvd": formats.write_pvd,
    ".vti": formats.write_vti,
    ".npy": formats.write_npy,
    ".csv": formats.write_csv,
    **dict.fromkeys(pictures.STILL, pictures.write_picture),
    ".gif": pictures.write_animation,
}
_SERIES = (".h5", ".pvd", ".gif")  # the others hold the last state
_FRAMES = 100
_PREVIEW_SHARE = 0.05  # of the run's time, at most


class Output(Observer):
    """Writes files once the run has worked, and keeps a checkpoint on the way.

    Args:
        files: The files to write. Their endings choose the formats.
        curves: Pictures of the probes, the total and the extremes in time.
        every: The recorded steps between two frames of a time series. By default it has about 100 frames.
        checkpoint: A file that is written now and then, on a signal and at the end. If it exists, the run resumes.
        checkpoint_seconds: The pause between checkpoints, by the clock on the wall.
        preview_seconds: The least pause between two copies of the series so far, as NAME.partial.h5 and its like.
    """

    def __init__(
        self,
        *files: str | os.PathLike[str],
        curves: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
        every: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float = 600.0,
        preview_seconds: float = 20.0,
    ) -> None:
        self._curves = list(map(Path, [curves] if isinstance(curves, str | os.PathLike) else curves))
        self.files = [*map(Path, files), *self._curves]
        self._checkpoint_path = None if checkpoint is None else Path(checkpoint)
        self._every, self._checkpoint_pause, self._preview_pause = every, checkpoint_seconds, preview_seconds
        self._series = [path for path in self.files if path.suffix.lower() in _SERIES]
        self._partial = [
            path.with_suffix(f".partial{path.suffix}")
            for path in self.files
            if path.suffix.lower() in (*_SERIES, ".csv")
        ]
        self._paths = [self._checkpoint_path, *self.files] if self._checkpoint_path else self.files
        self.resumed_at: float | None = None  # the time of the checkpoint that the run started from
        for path in self.files:
            if path.suffix.lower() not in (kinds := pictures.STILL if path in self._curves else _WRITERS):
                raise InputError(f"{path}: unknown kind of output: {suggestion(path.suffix, kinds)}")
        if not self._paths:
            raise InputError("Output needs a file or a checkpoint")
        if every is not None and not (every >= 1 and self._series):
            raise InputError(f"every is {every}: it takes a number of steps, at least 1, and needs a time series")

    def paths(self) -> list[Path]:
        return self._paths + self._partial

    def prepare(self, problem: Problem, settings: Settings, comm: MPI.Comm) -> Settings:
        self._checkpoint = self._checkpoint_path and Checkpoint(self._checkpoint_path, comm)
        return self._checkpoint.adopted(problem, settings) if self._checkpoint else settings

    def start(self, run: Run, cleanup: ExitStack) -> None:
        for path in self._paths:
            claim(path, run.comm, cleanup)
        self._frames = frames = Frames(Path(f"{self._paths[0]}.frames"), run)
        checkpoint = self._checkpoint
        self.resumed_at = run.time if checkpoint and checkpoint.attach(run, frames) else None
        if self.resumed_at and not frames.all:
            self._refuse_late_series(run)
        cleanup.callback(lambda: frames.remove(but=checkpoint.saved_frames if checkpoint else ()))
        self._saved_time, self._previewed = run.time, False
        self._checkpoint_due, self._preview_due = (
            run.seconds + self._checkpoint_pause,
            run.seconds + self._preview_pause,
        )
        wanted = [signal.SIGINT] * bool(run.timing and (checkpoint or self._partial))
        self._listener = signals.Listener(wanted + [signal.SIGTERM, signal.SIGUSR1] * bool(checkpoint), cleanup)

    def _refuse_late_series(self, run: Run) -> None:
        """A series that begins at the checkpoint must not be mistaken for, or replace, a whole one."""
        for path in self._series:
            if run.comm.bcast(run.finished or path.exists()):
                raise InputError(
                    f"{path}: the checkpoint {self._checkpoint_path} holds no frames before t = {run.time:g}: "
                    "remove it to compute the whole series" + ", or choose a new name" * (not run.finished)
                )

    def record(self, run: Run) -> None:
        if (self._series or self._frames.all) and self._wants_frame(run):
            self._frames.add(run.step, run.time, run.shown())

    def _wants_frame(self, run: Run) -> bool:
        timing, frames = run.timing, self._frames.all
        if timing is None or not frames or run.time in timing.times:
            return True
        if timing.interval:
            number, stride = (run.time / timing.interval, math.ceil(run.end / timing.interval / (_FRAMES + 1e-3)))
            return abs(number - round(number)) < 1e-6 and round(number) % (self._every or stride) == 0
        if self._every:
            return run.step % self._every == 0
        return len(frames) < _FRAMES / 2 or run.time - frames[-1].time >= run.end / _FRAMES

    def rewind(self, run: Run) -> None:
        frames = self._frames
        frames.all, frames.attempt = ([frame for frame in frames.all if frame.time < run.time], frames.attempt + 1)
        frames.remove(but=frames.all + (self._checkpoint.saved_frames if self._checkpoint else []))
        run.comm.Barrier()
        self._saved_time = math.nan

    def watch(self, run: Run) -> None:
        # A signal may reach one rank only, and the ranks' clocks differ.
        wishes = self._listener.heard, run.seconds >= self._checkpoint_due, run.seconds >= self._preview_due
        heard, save, preview = map(max, zip(*run.comm.allgather(wishes)))
        if self._checkpoint and (heard or save or run.finished) and run.time != self._saved_time:
            self._checkpoint.save()
            self._saved_time, self._checkpoint_due = run.time, run.seconds + self._checkpoint_pause
        if heard and self._checkpoint:
            signals.stop(heard, run.time, f"run the same again to resume from {self._checkpoint.path}")
        if heard:
            signals.stop(heard, run.time, f"the steps before that are in {self._write_partial(run)}")
        if preview and self._partial and run.time and not run.finished:
            began, self._previewed = run.seconds, True
            self._write(run, [path for path in self._partial if path.suffix.lower() != ".gif"])
            self._preview_due = run.seconds + max(self._preview_pause, (run.seconds - began) / _PREVIEW_SHARE)

    def finish(self, run: Run, result: Result) -> None:
        try:
            if self.files:
                self._frames.add(run.step, run.time, run.shown())
            self._write(run, self.files)
        except Exception as error:
            self._frames.keep = True
            error.add_note(f"The run's states remain as .npy files in {self._frames.folder}.")
            raise
        if run.comm.rank == 0 and (self._previewed or self.resumed_at):
            for path in self._partial:
                path.unlink(missing_ok=True)
                if path.suffix.lower() == ".pvd":
                    formats.remove_images(path)

    def fail(self, run: Run, error: ConvergenceError) -> None:
        if run.time and self._partial:
            error.add_note(f"The steps before that are in {self._write_partial(run)}.")

    def _write_partial(self, run: Run) -> str:
        """The series up to a failure shows what went wrong. It must not replace an earlier one."""
        self._frames.add(run.step + (not run.integrator.recorded), run.time, run.shown())
        self._write(run, self._partial)
        return ", ".join(map(str, self._partial))

    def _write(self, run: Run, paths: list[Path]) -> None:
        for path in paths:
            (pictures.write_curves if path in self._curves else _WRITERS[path.suffix.lower()])(path, self._frames, run)
