"""Saving a run, and resuming it."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from mpi4py import MPI

from ..config.settings import Settings
from ..errors import InputError
from ..parallel.agree import together
from ..problems.problem import Problem
from ..run.run import Run
from . import migration, stored
from .frames import Frame, Frames
from .identity import Identity


class Checkpoint:
    """One file, with all that the run needs to go on. All methods are collective."""

    def __init__(self, path: Path, comm: MPI.Comm) -> None:
        self.path, self._stored = path, None
        self._header: dict[str, Any] = {}
        self.saved_frames: list[Frame] = []  # those that the file relies on
        with together(comm):
            found = stored.Stored.open(path) if comm.rank == 0 and path.is_file() else None
        if found := comm.bcast(found):
            self._stored = found
            self._header = migration.upgraded(found.header, found.version)

    def adopted(self, problem: Problem, settings: Settings) -> Settings:
        """The settings, with the choices that the checkpoint has fixed and that the user has left open."""
        if migration.took_conservative_form(self._header, problem):
            settings = settings.updated(defaults={"form": "conservative"})
        if not (adopted := self._header.get("adopted")) or problem.end is None:
            return settings
        defaults = {"method": adopted["method"], "steps": max(round(problem.end / (adopted["step"] or problem.end)), 1)}
        scheme = settings.changes.get("scheme", problem.scheme)
        changes = {"scheme": adopted["scheme"] if scheme == Problem.scheme else scheme}
        return settings.updated(defaults=defaults, changes=changes)

    def attach(self, run: Run, frames: Frames) -> bool:
        """Move the run to the stored state, if there is one."""
        if run.stepper is None:
            raise InputError(f"{run.problem.name}: the problem is steady, so there is nothing to checkpoint")
        self._run, self._frames, self._identity = run, frames, Identity(run)
        if self._stored is None:
            return False
        header, identity = self._header, self._identity
        self._refuse_other(identity.other_setting(header["identity"]))
        state = self._stored.loaded(header["state"], run.partition, len(run.equation.names))
        latest = state["stepper"]["states"][-1]
        time, u = latest["time"], latest["u"]
        self._refuse_other(identity.other_field(header["identity"], self._sums(time, u)))
        if time > run.end * (1 + 1e-9):
            raise InputError(f"the checkpoint {self.path} is at t = {time:g}, past the end time {run.end:g}")
        self.saved_frames = [Frame(*frame) for frame in header["frames"]]
        frames.all, frames.attempt = list(self.saved_frames), header["attempt"]
        for frame in self.saved_frames:
            frames.read(frame)  # which checks it now, before any long work
        run.resume(state)
        if run.time != time:  # it begins anew
            frames.all, frames.attempt = [], frames.attempt + 1
            return False
        run.iterations[:] = header["iterations"]
        run.series.numbers.extend(header["series"])
        if run.finished and (run.settings.requests.ksp_rtol or math.inf) < header["rtol"]:
            raise InputError(
                f"the checkpoint {self.path} holds a finished run, so a tighter -ksp_rtol would be ignored: "
                "remove it to start again"
            )
        return True

    def _sums(self, time: float, u: Any) -> dict[str, list[float]]:
        if self._stored and self._stored.version == 1:
            sums = migration.sums_as_in_format_1(self._identity, self._run, time, u)
            # Comparisons in formulas now allow for rounding, so their values may have changed.
            texts = {key for key in sums if isinstance(getattr(self._run.problem, key), str)}
            texts &= {key.removeprefix("formula for ") for key in self._header["identity"]["settings"]}
            moved = self._identity.other_field(self._header["identity"], {"inside": sums["inside"]})
            return {} if moved and "inside" in texts else {key: sums[key] for key in sums.keys() - texts}
        return migration.comparable_sums(self._header["identity"], self._identity.at(time, u)["sums"], self._run)

    def save(self) -> None:
        run = self._run
        header = {
            "identity": self._identity.at(run.time, run.values),
            "adopted": self._header.get("adopted"),
            "state": run.integrator.state(),
            "rtol": run.settings.requests.ksp_rtol or run.settings.rtol,
            "iterations": run.iterations,
            "series": run.series.numbers.tolist(),
            "frames": self._frames.all,
            "attempt": self._frames.attempt,
        }
        stored.write(self.path, run.partition, header)
        self.saved_frames = list(self._frames.all)

    def _refuse_other(self, difference: str | None) -> None:
        if difference:
            raise InputError(
                f"the checkpoint {self.path} is of another problem: {difference}; remove it or choose another name"
            )
