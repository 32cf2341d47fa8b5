"""One solution in time, advanced by PETSc's TS a step at a time."""

from __future__ import annotations

import math
import re
from collections import deque

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config import options
from ..config.settings import TIMING_OPTIONS, Settings
from ..numerics.grid import Array
from .equation import Equation
from .guess import Guess
from .integrator import State
from .solver import Solver

# Kennedy and Carpenter's ARK4(3)6L[2]SA; scripts/benchmark steppers compares it with the others.
DEFAULT_METHOD = {"ts_type": "arkimex", "ts_arkimex_type": "4"}
_STIFFLY_ACCURATE = ("2c", "2d", "2e", "3", "4", "5")  # types of ARKIMEX that end on their last stage
_NUDGE = 1e-13  # the share of t by which a step keeps inside its ends


class Stepper:
    """`ts` is PETSc's TS. All methods are collective."""

    def __init__(
        self,
        equation: Equation,
        u: PETSc.Vec,
        settings: Settings,
        end: float,
        adaptive: bool,
        prefix: str = "",
    ) -> None:
        """The `settings` name the method, as ts_type."""
        self.equation, self.u, self.adaptive, self._method = equation, u, adaptive, settings.petsc["ts_type"]
        self.ts = ts = PETSc.TS().create(equation.comm)
        ts.setOptionsPrefix(prefix or None)
        self.staged = self._method in ("arkimex", "dirk")
        self.solver = Solver(equation, ts.getSNES(), settings, Guess(3 if self.staged else 4))
        system = self.solver.system
        ts.setType(self._method)
        ts.setSolution(u)
        ts.setIFunction(self._residual)
        ts.setIJacobian(self._jacobian, system.jacobian, system.definite)
        ts.setMaxTime(end)
        ts.setErrorIfStepFails(False)
        ts.setMaxStepRejections(30)
        ts.setMaxSNESFailures(1 if system.linear else PETSc.UNLIMITED)
        own = {
            "ts_adapt_type": "basic" if adaptive else "none",
            "ts_adapt_dt_min": "0",
            "ts_adapt_dt_max": "1e200",
        }
        given = {name: value for name, value in settings.petsc.items() if name not in TIMING_OPTIONS}
        self.solver.read_options(ts, own | given)
        ts.setExactFinalTime(PETSc.TS.ExactFinalTime.STEPOVER)  # each step is told where to land
        self.solver.snes.setInitialGuess(self._before_solve)
        self._describe(settings)
        self.asked_tolerances: tuple[float, float] = ts.getTolerances()
        self.one_sided = True  # whether fields are taken just inside a step, and so on its side of a switch
        self.proposal = math.inf  # the longest that the next step should be
        self._ends = (0.0, 0.0), (0.0, 0.0)  # of the step under way, each with the time that stands for it
        self._shift: tuple[float, float, Array] = math.nan, math.nan, np.empty(0)
        self._slope: Array | None = None  # while the TS is finding the one at the start
        self._slope_taken = False
        self._states: deque[State] = deque(maxlen=self._memory)
        self.restart()

    def _describe(self, settings: Settings) -> None:
        ts, method = self.ts, self._method
        self.description, self._memory = method, 1 + self.adaptive
        self.order = 1 if method == "beuler" else 2
        self.takes_zero_capacity = method in ("beuler", "bdf")
        self._explicit_start = False
        if method == "bdf":
            self.order = settings.petsc_value("ts_bdf_order", options.COUNT, 2)
            self.description, self._memory = f"bdf{self.order}", 1 + self.order
        elif method == "theta":
            self.description += f" {ts.getTheta():g}{' endpoint' * ts.getThetaEndpoint()}"
            self.order = 2 if ts.getTheta() == 0.5 else 1
        elif self.staged:
            kind = ts.getARKIMEXType() if method == "arkimex" else ts.getDIRKType()
            # The names of DIRK methods begin with the order, and those of ARKIMEX methods end with it.
            self.order = int(re.findall(r"\d", kind)[0 if method == "dirk" else -1])
            self.description, self._memory = f"{method} {kind}", 1
            self.takes_zero_capacity = method == "arkimex" and kind in _STIFFLY_ACCURATE
            self._explicit_start = kind.startswith("es") if method == "dirk" else kind not in ("1bee", "l2", "prssp2")

    @property
    def time(self) -> float:
        return self.ts.getTime()

    def restart(self) -> None:
        """Forget the steps so far: the equation has switched."""
        self.ts.restartStep()
        self.fresh = True
        self._states.clear()
        if self.solver.newton.guess:
            self.solver.newton.guess.forget()

    def set_tolerances(self, rtol: float, atol: Array) -> None:
        vec = self.equation.vector()
        self.equation.write(vec)[...] = atol
        self.ts.setTolerances(rtol=rtol, atol=vec)
        vec.destroy()

    def step(self, target: float, size: float) -> bool:
        """Take a step of this size, which ends at `target` but for rounding, or a shorter one if that fails."""
        ts, start = self.ts, self.time
        nudge = self.one_sided * min(_NUDGE * target, 0.1 * size)
        self._ends = (start, start + nudge), (target, target - nudge)
        if self.fresh and self._explicit_start:
            self._find_slope(start + nudge, size)
        self._remember()
        ts.setTimeStep(size)
        ts.step()
        if ts.getConvergedReason() < 0:
            return False
        self.fresh, taken = False, self.time - start
        whole = taken > 0.99 * size or abs(self.time - target) <= 4 * math.ulp(target)
        if whole:
            ts.setTime(target)
        if self.adaptive:  # a step that had to land early says little about longer ones
            grows = whole and ts.getTimeStep() > 2 * size and self.staged and self.proposal < math.inf
            self.proposal = max(ts.getTimeStep(), self.proposal if grows else 0)
        else:
            self.proposal = 2 * (self.proposal if whole else taken)
        return True

    def _find_slope(self, t: float, size: float) -> None:
        """PETSc's own way to u' takes a solve, and misjudges small capacities."""
        equation, capacity = self.equation, self.equation.at("capacity", t)
        none = capacity == 0 if equation.outside is None else (capacity == 0) & ~equation.outside
        if equation.comm.allreduce(bool(none.any()), MPI.LOR):  # there u follows its data at once
            start = equation.read(self.u).copy()
            if self.solver.newton.relax(t, capacity / (1e-9 * size), start, self.u) < 0:
                equation.write(self.u)[...] = start
        force = equation.force(t, equation.read(self.u))
        self._slope = np.divide(force, capacity, out=np.zeros_like(force), where=capacity > 0)
        self._slope_taken = False

    def _before_solve(self, snes: PETSc.SNES, x: PETSc.Vec) -> None:
        if self._slope is not None and not self._slope_taken:
            self.equation.write(x)[...] = self._slope
        self._slope, self._slope_taken = None if self._slope_taken else self._slope, True
        self.solver.newton.idle = self._slope is not None

    def _times(self, t: float) -> tuple[float, float]:
        """When to take the source and the reaction, and when the capacity."""
        (start, _), (stop, _) = self._ends
        for end, stand_in in self._ends:
            if abs(t - end) <= 1e-9 * (stop - start) + 4 * math.ulp(end):
                t = stand_in
        # The trapezoidal rule has one u' for both ends of a step, and is of second order with d from between.
        if self._method in ("cn", "theta"):
            return t, start + self.ts.getTheta() * self.ts.getTimeStep()
        return t, t

    @np.errstate(all="ignore")
    def _residual(self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, out: PETSc.Vec) -> None:
        equation = self.equation
        if self._slope is not None:
            np.subtract(equation.read(rate), self._slope, out=equation.write(out))
            return
        t, t_capacity = self._times(t)
        self.solver.system.residual(t, u, equation.at("capacity", t_capacity) * equation.read(rate), out)

    def _jacobian(self, ts: PETSc.TS, t: float, u: PETSc.Vec, rate: PETSc.Vec, weight: float, *_: PETSc.Mat) -> None:
        t, t_capacity = self._times(t)
        moment = self.equation.moment("capacity", t_capacity)
        # BDF takes its weight from differences of times, so equal steps differ by rounding.
        if moment != self._shift[1] or not math.isclose(weight, self._shift[0], rel_tol=1e-13):
            self._shift = weight, moment, weight * self.equation.at("capacity", t_capacity)
        self.solver.system.linearize(t, u, self._shift[2])

    def _present(self) -> State:
        return {"step": self.ts.getStepNumber(), "time": self.time, "u": self.equation.read(self.u)}

    def _remember(self) -> None:
        if self._memory > 1:
            self._states.append(self._present() | {"u": self.equation.read(self.u).copy()})

    def state(self) -> State:
        """The latest states, as many as the next step and its error estimate depend on."""
        return {"states": [*self._states, self._present()][-self._memory :], "proposal": self.proposal}

    def restore(self, state: State) -> None:
        """Continue as if the run had never stopped.

        TS has no way to set a stepper's history. So it repeats the steps between the states, and
        each result is replaced by the stored one.
        """
        ts, rtol, counted = self.ts, self.ts.rtol, len(self.solver.newton.iterations)
        ts.setTolerances(rtol=1e100)  # so that it rejects none
        self.restart()
        for number, stored in enumerate(state["states"]):
            if number:
                self.step(stored["time"], stored["time"] - self.time)
            self.equation.write(self.u)[...] = stored["u"]
            ts.setTime(stored["time"])
            ts.setStepNumber(stored["step"])
        ts.setTolerances(rtol=rtol)
        self.proposal = state["proposal"]
        del self.solver.newton.iterations[counted:]

    def destroy(self) -> None:
        self.solver.destroy()
        self.ts.destroy()
