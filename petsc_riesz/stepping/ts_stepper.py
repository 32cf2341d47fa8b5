"""Steps by PETSc's TS."""

from __future__ import annotations

import math
import re
from collections import deque

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from ..config import options
from ..config.settings import TIMING_OPTIONS, Settings
from ..equation.equation import Equation
from ..implicit.guess import Guess
from ..implicit.integrator import State
from ..implicit.solver import Solver
from ..numerics.grid import Array
from .stepper import Stepper

# Kennedy and Carpenter's ARK4(3)6L[2]SA; scripts/benchmark steppers compares it with the others.
_DEFAULT_METHOD = {"ts_type": "arkimex", "ts_arkimex_type": "4"}
_OVERFLOW = 1e120  # an error of so many tolerances still has a finite square
_STIFFLY_ACCURATE = ("2c", "2d", "2e", "3", "4", "5")  # types of ARKIMEX that end on their last stage


class TSStepper(Stepper):
    """`ts` is PETSc's TS."""

    def __init__(
        self, equation: Equation, u: PETSc.Vec, settings: Settings, end: float, adaptive: bool, prefix: str
    ) -> None:
        super().__init__(equation, u, adaptive)
        # The default is a pair of methods, whose explicit half can take the reaction.
        self._paired = not settings.petsc_options("ts_").keys() - {
            "ts_monitor",
            "ts_view",
            "ts_max_time",
            *TIMING_OPTIONS,
        }
        if "ts_type" not in settings.petsc:
            settings = settings.updated(petsc=_DEFAULT_METHOD | dict(settings.petsc))
        self._settings, self._end, self._prefix, self._method = settings, end, prefix, settings.petsc["ts_type"]
        self.staged = self._method in ("arkimex", "dirk")
        self._ends = (0.0, 0.0), (0.0, 0.0)  # of the step under way, each with the time that stands for it
        self._shift: tuple[float, float, Array] = math.nan, math.nan, np.empty(0)
        self._slope: Array | None = None  # while the TS is finding the one at the start
        self._slope_taken, self._rejections, self._atol = False, 0, np.array(math.inf)
        self._create()
        self.asked_tolerances: tuple[float, float] = self.ts.getTolerances()
        self._states: deque[State] = deque(maxlen=self._memory)

    def _create(self) -> None:
        equation, settings, adaptive = self.equation, self._settings, self.adaptive
        self.ts = ts = PETSc.TS().create(equation.comm)
        ts.setOptionsPrefix(self._prefix or None)
        self.solver = Solver(equation, ts.getSNES(), settings, Guess(3 if self.staged else 4), not self.explicit)
        system = self.solver.system
        ts.setType(self._method)
        ts.setSolution(self.u)
        if self.explicit:
            ts.setRHSFunction(self._reaction)
        ts.setIFunction(self._residual)
        ts.setIJacobian(self._jacobian, system.jacobian, system.definite)
        ts.setMaxTime(self._end)
        ts.setErrorIfStepFails(False)
        ts.setMaxStepRejections(30)
        shorten = not system.linear or (self._paired and not settings.petsc_options("ksp_", "pc_"))
        ts.setMaxSNESFailures(PETSc.UNLIMITED if shorten else 1)
        own = {"ts_adapt_type": "basic" if adaptive else "none", "ts_adapt_dt_min": "0", "ts_adapt_dt_max": "1e200"}
        given = {name: value for name, value in settings.petsc.items() if name not in TIMING_OPTIONS}
        self.solver.read_options(ts, own | given)
        ts.setExactFinalTime(PETSc.TS.ExactFinalTime.STEPOVER)  # each step is told where to land
        self.solver.snes.setInitialGuess(self._before_solve)
        self._describe(settings)

    def set_explicit(self, explicit: bool) -> None:
        """A TS cannot be rid of its explicit part, so another takes its place."""
        if self._paired and explicit != self.explicit:
            present, iterations = self._present(), self.solver.newton.iterations
            self.destroy()
            self.explicit = explicit
            self._create()
            self.solver.newton.iterations[:] = iterations
            self.restore({"states": [present], "proposal": self.proposal, "explicit": explicit})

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
            self._explicit_start &= not self.explicit  # then the TS asks for the slope as for a residual

    @property
    def time(self) -> float:
        return self.ts.getTime()

    @property
    def count(self) -> int:
        return self.ts.getStepNumber()

    def restart(self) -> None:
        super().restart()
        self.ts.restartStep()
        self._states.clear()

    def set_tolerances(self, rtol: float, atol: Array, horizon: float) -> None:
        vec = self.equation.vector()
        self.equation.write(vec)[...] = self._atol = atol
        self.ts.setTolerances(rtol=rtol, atol=vec)
        vec.destroy()

    def step(self, target: float, size: float) -> bool:
        ts, start = self.ts, self.time
        nudge = self._nudge(target, size)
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
        before, self._rejections = self._rejections, self.ts.getStepRejections()
        if self.explicit and self._rejections != before and self.solver.newton.guess:
            self.solver.newton.guess.forget()  # the stages of a rejected step may have exploded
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
        first_stage, (t, t_capacity) = self.explicit and t == self.time, self._times(t)
        capacity = equation.at("capacity", t_capacity)
        self.solver.system.residual(t, u, capacity * equation.read(rate), out)
        if first_stage:  # TS takes this residual, of no rate, for minus the slope
            _divide(equation.write(out), capacity)

    @np.errstate(all="ignore")
    def _reaction(self, ts: PETSc.TS, t: float, u: PETSc.Vec, out: PETSc.Vec) -> None:
        equation, t = self.equation, self._times(t)[0]
        _divide(equation.reaction(t, equation.read(u), equation.write(out)), equation.at("capacity", t))
        # A step that is far too long overflows, and TSAdapt would end the run where it should only reject the step.
        ceiling = np.minimum(_OVERFLOW * self._atol / ts.getTimeStep(), _OVERFLOW)
        values = equation.write(out)
        if not np.vdot(values, values) ** 0.5 <= ceiling.min(initial=_OVERFLOW):
            np.clip(np.nan_to_num(values, nan=_OVERFLOW), -ceiling, ceiling, out=values)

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
        states = [*self._states, self._present()][-self._memory :]
        return {"states": states, "proposal": self.proposal, "explicit": self.explicit}

    def restore(self, state: State) -> None:
        """TS has no way to set a history. So it repeats the steps, and each result is replaced by the stored one."""
        self.set_explicit(state.get("explicit", self.explicit))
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

    def monitor(self) -> None:
        self.ts.monitor(self.count, self.time, self.u)

    def view(self) -> None:
        self.ts.viewFromOptions("-ts_view")
        self.u.viewFromOptions("-ts_view_solution")

    def destroy(self) -> None:
        super().destroy()
        self.ts.destroy()


def _divide(values: Array, capacity: Array) -> None:
    """The capacity is 0 only outside the domain, where the values are too."""
    if np.any(capacity != 1):
        np.divide(values, capacity, out=values, where=capacity > 0)
