"""Checkpoints. Version 1 of the format has three lines of text, followed by the states' values:

    petsc-riesz checkpoint 1
    the CRC-32 of the next line, in hexadecimal
    one JSON object: identity, next_size, iterations, and states and frames as [step, time, checksum]

Later releases must go on reading it.
"""

from __future__ import annotations

import json
import zlib
from collections import deque
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evolution.run import Run
from ..evolution.stepper import State
from ..parallel.agree import together
from .files import STORED, checksum, read_field, write_fields
from .frames import Frame, Frames
from .identity import Identity

VERSION = 1
_MAGIC = b"petsc-riesz checkpoint "


class Checkpoint:
    """One file, with the states that the stepper needs to go on. All methods are collective."""

    def __init__(self, path: Path, run: Run, frames: Frames) -> None:
        if run.stepper is None:
            raise InputError(f"{run.problem.name}: the problem is steady, so there is nothing to checkpoint")
        self.path, self._run, self._stepper, self._frames = path, run, run.stepper, frames
        self._identity = Identity(run)
        self._states: deque[State] = deque(maxlen=run.stepper.memory)
        self.saved_frames: list[Frame] = []  # those that the file relies on

    def remember(self) -> None:
        """Call it at every state."""
        run = self._run
        if not self._states or self._states[-1].step != run.step:
            self._states.append(State(run.step, run.time, run.u.array_r.copy()))

    def save(self) -> None:
        slabs, latest = self._run.slabs, self._states[-1]
        header = {
            "identity": self._identity.at(latest.time, latest.values),
            "next_size": self._stepper.next_size,
            "iterations": self._run.iterations,
            "states": [(state.step, state.time, checksum(state.values, slabs)) for state in self._states],
            "frames": self._frames.all,
        }
        line = json.dumps(header).encode() + b"\n"
        head = slabs.comm.bcast(b"%b%d\n%08x\n%b" % (_MAGIC, VERSION, zlib.crc32(line), line))
        write_fields(self.path, slabs, head, [state.values for state in self._states])
        self.saved_frames = list(self._frames.all)

    def restore(self) -> bool:
        """Move the run to the stored state, if the file exists."""
        run, comm = self._run, self._run.comm
        if not comm.bcast(self.path.exists()):
            return False
        with together(comm):
            header, offset = self._read_header()
        self._refuse_other(self._identity.other_setting(header["identity"]))
        with together(comm):
            if self.path.stat().st_size != offset + len(header["states"]) * run.grid.size * STORED.itemsize:
                raise self._damaged("its length is wrong")
            arrays = [read_field(self.path, run.slabs, offset, i) for i in range(len(header["states"]))]
        for (step, time, expected), values in zip(header["states"], arrays):
            if checksum(values, run.slabs) != expected:
                raise self._damaged("the checksum of its values is wrong")
            self._states.append(State(step, time, values))
        self._refuse_other(self._identity.other_field(header["identity"], time, values))
        if time > run.end * (1 + 1e-9):
            raise InputError(f"the checkpoint {self.path} is at t = {time:g}, past the end time {run.end:g}")
        self.saved_frames = [Frame(*frame) for frame in header["frames"]]
        self._frames.all = list(self.saved_frames)
        for frame in self.saved_frames:
            self._frames.read(frame)  # which checks it now, before any long work
        self._stepper.resume(self._states, header["next_size"])
        run.iterations[:] = header["iterations"]
        return True

    def _read_header(self) -> tuple[dict[str, Any], int]:
        try:
            with self.path.open("rb") as file:
                first = file.readline(64)
                if not first.startswith(_MAGIC):
                    raise InputError(f"{self.path} is not a checkpoint: remove it or choose another name")
                version = first.removeprefix(_MAGIC).strip()
                if version.isdigit() and int(version) > VERSION:
                    raise InputError(
                        f"the checkpoint {self.path} has format {int(version)}, "
                        f"and this release reads up to {VERSION}: upgrade petsc-riesz"
                    )
                expected, line = file.readline(9), file.readline()
                if version != b"1" or expected != b"%08x\n" % zlib.crc32(line):
                    raise self._damaged("the checksum of its header is wrong")
                return json.loads(line), file.tell()
        except OSError as error:
            raise InputError(f"cannot read the checkpoint {self.path}: {error.strerror}") from None

    def _damaged(self, how: str) -> InputError:
        return InputError(f"the checkpoint {self.path} is damaged: {how}; remove it to start again")

    def _refuse_other(self, difference: str | None) -> None:
        if difference:
            raise InputError(
                f"the checkpoint {self.path} is of another problem: {difference}; "
                "remove it or choose another name"
            )
