"""What a problem and the settings together ask of a run in time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from ..config import options
from ..config.settings import Settings
from ..errors import InputError, suggestion
from ..numerics.grid import as_typed
from ..problems.problem import MAX_STEPS, METHODS, Problem

SAME = 1e-11  # times that differ by this share are one
_TIMES = options.Kind("X,...", "times joined by commas", options.REALS.parse)
_IGNORED = {"ts_exact_final_time": "matchstep", "ts_init_time": "0"}  # with the one value that holds
_UNSUPPORTED = ("ts_save_trajectory", "ts_trajectory", "ts_fd_color", "ts_event", "ts_use_splitrhs")


def settled(problem: Problem, settings: Settings) -> Problem:
    """The problem with what the settings change in it."""
    changes = {key: value for key, value in settings.defaults.items() if getattr(problem, key) is None}
    changes |= settings.changes
    for name in settings.parameters.keys() - problem.parameters.keys():
        hint = suggestion(name, problem.parameters) if problem.parameters else "list it below [parameters]"
        raise InputError(f"{problem.name}: -riesz_set: the problem has no parameter {name}: {hint}")
    changes["parameters"] = {**problem.parameters, **settings.parameters}
    # What the options say holds for every species.
    changes["species"] = {
        name: {key: value for key, value in keys.items() if key not in settings.changes}
        for name, keys in problem.species.items()
    }
    if problem.end is None:
        named = [f"riesz_{key}" for key in ("steps", "tolerance") if key in settings.changes]
        for name in [*named, *settings.petsc_options("ts_")]:
            raise InputError(f"{problem.name}: the problem is steady, so -{name} has no meaning")
    if isinstance(sizes := changes.get("shape"), tuple) and len(sizes) == 1:
        changes["shape"] = sizes * len(problem.shape) if isinstance(problem.shape, list | tuple) else sizes[0]
    if "ts_type" in settings.petsc:
        changes["method"] = settings.petsc_value("ts_type", options.choice(*METHODS))
    return replace(problem, **changes)


@dataclass(frozen=True)
class Timing:
    end: float
    method: str | None  # None for the default
    interval: float | None  # between the equal times that the run lands on and records
    times: tuple[float, ...]  # further ones, at which the error is checked as it is at the end
    tolerance: float | None  # None if the steps are taken as told
    adaptive: bool  # whether PETSc's TSAdapt proposes the steps
    first_step: float | None
    last_step: int  # the number of the recorded step at which the run stops, if it comes before the end
    run_steps: int  # the same, counted from where a restart begins

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> Timing:
        assert problem.end is not None
        _refuse_ignored(settings)
        value, adapt = settings.petsc_value, settings.petsc.get("ts_adapt_type")
        times = [*value("ts_eval_times", _TIMES, ()), *(span := value("ts_time_span", _TIMES, ()))]
        end = value("ts_max_time", options.POSITIVE, span[-1] if span else problem.end)
        step = value("ts_time_step", options.POSITIVE, value("ts_dt", options.POSITIVE))
        interval = problem.steps and problem.end / problem.steps
        if adapt == "none":
            interval = interval or problem.end / 100
        if adapt in (None, "none"):
            interval, step = step or interval, None
        told = adapt == "none" or bool(interval and problem.method)
        if told and "tolerance" in settings.changes:
            raise InputError(
                f"{problem.name}: with both steps and method named, -riesz_tolerance would be ignored: "
                "leave one of them out"
            )
        if not 0 < end <= MAX_STEPS * (interval or end) or not all(0 <= time <= end for time in times):
            raise InputError(
                f"the -ts_* options ask for times that do not run from 0 to {end:g} in at most {MAX_STEPS} steps"
            )
        adaptive = not told or adapt not in (None, "none")
        named = [*problem.times, *times]
        for release in problem.all_releases:
            if not any(math.isclose(release.time, time, rel_tol=SAME) for time in named):
                named.append(release.time)
        return cls(
            end=end,
            method=problem.method or ("beuler" if told else None),
            interval=None if told and adaptive else interval,
            times=tuple(sorted({float(time) for time in named if 1e-50 * end <= time < end})),
            tolerance=None if told else problem.tolerance,
            adaptive=adaptive,
            first_step=step or (interval / 1000 if interval and told and adaptive else None),
            last_step=value("ts_max_steps", options.INTEGER, MAX_STEPS),
            run_steps=value("ts_run_steps", options.INTEGER, MAX_STEPS),
        )

    def equal_time(self, number: int) -> float:
        assert self.interval
        time = _typed(number * self.interval)
        return self.end if time > self.end - 1e-6 * self.interval else time

    def equal_number(self, time: float) -> int:
        """That of the latest equal time which is not after this one."""
        assert self.interval
        return math.floor(time / self.interval + 1e-9 + 1e-15 * time / self.interval)


@lru_cache(maxsize=1024)
def _typed(time: float) -> float:
    return float(as_typed(time, time))


def _refuse_ignored(settings: Settings) -> None:
    for name, value in settings.petsc_options("ts_").items():
        if name.startswith(_UNSUPPORTED) or _IGNORED.get(name, value).lower() != value.lower():
            raise InputError(
                f"option -{name} would be ignored: a run goes from 0 to its end, and lands there exactly"
                if name in _IGNORED
                else f"option -{name} would be ignored: it needs a TS of your own"
            )
