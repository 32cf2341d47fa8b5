"""Whole problems in time, each with what a plain loop needs to know besides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import pi
from typing import Any

import numpy as np

import petsc_riesz as riesz
from petsc_riesz import Problem


@dataclass(frozen=True)
class Entrant:
    """
    Attributes:
        problem: What `solve` gets.
        reaction: Its reaction in NumPy: from the species, the rate of each.
        linear: Whether that is linear.
        timing: The factor by which its source at t = 0 changes in time.
        switches: The times at which that factor jumps, if it is constant between them.
    """

    problem: Problem
    reaction: Callable[..., Any] | None = None
    linear: bool = False
    timing: Callable[[float], float] | None = None
    switches: tuple[float, ...] = ()

    @property
    def exponential(self) -> bool:
        """Whether the exponential of a matrix solves it."""
        return (self.linear or not self.reaction) and bool(self.switches or not self.timing)


def _gallery(name: str) -> Problem:
    return replace(riesz.load_problem(name), steps=None, method=None)


def _fading(t: float) -> float:
    return np.exp(-t)


def _logistic(u: np.ndarray) -> np.ndarray:
    return u * (1 - u)


def _double_well(u: np.ndarray) -> np.ndarray:
    return u - u * u * u


def _gray_scott(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    made = a * b * b
    return [0.03 * (1 - a) - made, made - 0.085 * b]


_SQUARE, _CUBE = [(-1, 1)] * 2, [(-1, 1)] * 3
_SPOT = "exp(-300*((x - 0.5)^2 + 2*(y - 0.5)^2))"

# Of the gallery's other problems in time, one has no capacity, and two so little that a plain loop takes too long.
# fmt: off
GALLERY = {
    "plume": Entrant(_gallery("plume"), timing=lambda t: t < 1.01, switches=(1.01,)),
    "aquifer": Entrant(_gallery("aquifer")),
    "cloud-3d": Entrant(_gallery("cloud-3d")),
    "paper-3.1-steep": Entrant(_gallery("paper-3.1-steep"), timing=_fading),
    "meerschaert-tadjeran": Entrant(_gallery("meerschaert-tadjeran"), timing=_fading),
    "fisher-kpp": Entrant(_gallery("fisher-kpp"), _logistic),
    "allen-cahn": Entrant(_gallery("allen-cahn"), _double_well),
}

OTHERS = {
    "column": Entrant(Problem(
        orders=1.5, skew=1, form="pointwise", diffusivity="0.3 + 0.15*sin(x/6)", velocity=1, shape=511,
        bounds=(-20, 100), initial="exp(-x^2/2)", end=30)),
    "stiff-rod": Entrant(Problem(
        orders=1.8, capacity="1 + x^2", shape=511, bounds=(-1, 1), initial="abs(x) < 0.3", source=1, end=0.5)),
    "two-waters": Entrant(Problem(
        orders=1.7, shape=600, bounds=(0, 60), end=25, species={
            "a": {"diffusivity": 0.1, "skew": 0.8, "velocity": 1, "initial": "exp(-(x - 8)^2)",
                  "reaction": "0.3*(b - a)"},
            "b": {"diffusivity": 0, "capacity": 2, "reaction": "0.3*(a - b)"}}),
        lambda a, b: [0.3 * (b - a), 0.3 * (a - b)], linear=True),
    "disc": Entrant(Problem(
        orders=1.2, isotropic=True, shape=(127, 127), bounds=_SQUARE, inside="x^2 + y^2 < 1",
        initial="exp(-8*(x^2 + y^2))", end=0.6)),
    "eddy": Entrant(Problem(
        orders=1.6, diffusivity=0.002, velocity=["sin(pi*x)*cos(pi*y)", "-cos(pi*x)*sin(pi*y)"], shape=(96, 96),
        edges="reflecting", initial="exp(-60*((x - 0.3)^2 + (y - 0.5)^2))", end=1.5)),
    "layered-cloud": Entrant(Problem(
        orders=(1.2, 1.6, 2), diffusivity=(0.3, 0.1, 0.03), capacity="2 + tanh(4*(x + y))", shape=(39, 39, 39),
        bounds=_CUBE, initial="exp(-30*((x - 0.2)^2 + y^2 + z^2))", end=0.4)),
    "tide": Entrant(Problem(
        orders=(1.4, 1.8), diffusivity=0.05, velocity=(0.5, 0), shape=(95, 63), bounds=[(-1, 3), (-1, 1)],
        source="(1 + sin(6*t))*exp(-20*(x^2 + y^2))", end=4),
        timing=lambda t: 1 + np.sin(6 * t)),
    "front": Entrant(Problem(
        orders=2, diffusivity=0.5, shape=599, bounds=(-20, 40), initial="exp(-x^2)", reaction="2*u*(1 - u)", end=10),
        lambda u: 2 * u * (1 - u)),
    "stiff-sink": Entrant(Problem(
        orders=1.7, shape=255, initial="sin(pi*x)", source=5, reaction="-20*u^3", end=0.3),
        lambda u: -20 * u * u * u),
    "invasion": Entrant(Problem(
        orders=1.5, isotropic=True, diffusivity=0.1, shape=(127, 127), bounds=[(-30, 30)] * 2,
        initial="exp(-(x^2 + y^2)/2)", reaction="u*(1 - u)", end=9),
        _logistic),
    "coarsening": Entrant(Problem(
        orders=1.5, isotropic=True, diffusivity=0.03, shape=(128, 128), bounds=[(0, 2 * pi)] * 2, edges="periodic",
        initial="0.1*(sin(3*x + cos(y)) + sin(4*y - x + 1) + sin(5*x - 2*y + 2))", reaction="u - u^3", end=15),
        _double_well),
    "gray-scott": Entrant(Problem(
        orders=1.7, isotropic=True, shape=(96, 96), edges="periodic", end=300, species={
            "a": {"diffusivity": 1e-4, "initial": f"1 - {_SPOT}/2", "reaction": "0.03*(1 - a) - a*b^2"},
            "b": {"diffusivity": 5e-5, "initial": f"{_SPOT}/4", "reaction": "a*b^2 - 0.085*b"}}),
        _gray_scott),
    "colony-3d": Entrant(Problem(
        orders=(1.4, 1.7, 1.9), diffusivity=0.01, shape=(31, 31, 31), bounds=_CUBE,
        initial="0.5*exp(-15*(x^2 + y^2 + z^2))", reaction="u*(1 - u)", end=4),
        _logistic),
    "tempered-river": Entrant(Problem(
        orders=1.3, skew=0.7, tempering=0.2, scheme="centered", diffusivity=0.4, velocity="1 + 0.3*sin(x/5)",
        shape=1200, bounds=(0, 80), initial="exp(-(x - 10)^2/3)", reaction="-0.02*u", end=35),
        lambda u: -0.02 * u, linear=True),
    "heated-corner": Entrant(Problem(
        orders=(1.9, 1.5), shape=(90, 70), bounds=_SQUARE, inside="(x < 0.1) + (y < 0.1)", capacity="1 + 0.5*x",
        source="(t < 0.2)*exp(-9*((x + 0.4)^2 + (y + 0.4)^2))", end=0.35),
        timing=lambda t: t < 0.2, switches=(0.2,)),
    "periodic-wind": Entrant(Problem(
        orders=(0.8, 1.4), diffusivity=(0.05, 0.02), velocity=(1, 0.4), shape=(144, 100), bounds=_SQUARE,
        edges="periodic", initial="exp(-25*(x^2 + y^2))", end=1.2)),
    "stack-3d": Entrant(Problem(
        orders=(1.5, 1.8, 2), skew=(0.6, 0, 0), diffusivity=(0.1, 0.04, 0.02), velocity=(1, 0, 0), shape=(55, 27, 20),
        bounds=[(-1, 4), (-1, 1), (0, 1)], edges=["absorbing", "absorbing", "reflecting"],
        source="exp(-14*(x^2 + y^2 + (z - 0.4)^2))", end=2.5)),
    "bistable-wave": Entrant(Problem(
        orders=1.6, diffusivity=0.3, shape=900, bounds=(0, 60), edges="reflecting", initial="1/(1 + exp(x - 10))",
        reaction="4*u*(1 - u)*(u - 0.25)", end=20),
        lambda u: 4 * u * (1 - u) * (u - 0.25)),
    "fast-binding": Entrant(Problem(
        orders=1.5, shape=200, bounds=(0, 4), end=3, species={
            "a": {"diffusivity": 0.1, "initial": "exp(-3*(x - 1.5)^2)", "reaction": "-400*a*b + 40*c"},
            "b": {"diffusivity": 0.03, "initial": "exp(-3*(x - 2.5)^2)", "reaction": "-400*a*b + 40*c"},
            "c": {"diffusivity": 0, "reaction": "400*a*b - 40*c"}}),
        lambda a, b, c: np.outer([-1, -1, 1], 400 * a * b - 40 * c)),
    "predators": Entrant(Problem(
        orders=(1.7, 1.4), shape=(80, 64), bounds=[(0, 10), (0, 8)], edges="reflecting", end=10, species={
            "a": {"diffusivity": 0.05, "initial": "1 + 0.5*cos(x)*cos(y)", "reaction": "a*(1 - b)"},
            "b": {"diffusivity": 0.2, "initial": "0.5 + exp(-(x - 4)^2 - (y - 3)^2)", "reaction": "0.7*b*(a - 1)"}}),
        lambda a, b: [a * (1 - b), 0.7 * b * (a - 1)]),
    "uptake-ball": Entrant(Problem(
        orders=1.7, diffusivity=0.5, shape=(27, 27, 27), bounds=_CUBE, inside="x^2 + y^2 + z^2 < 0.9",
        initial="exp(-3*(x^2 + y^2 + z^2))", source=1, reaction="-2*u/(0.2 + abs(u))", end=1),
        lambda u: -2 * u / (0.2 + np.abs(u))),
    "lake": Entrant(Problem(
        orders=(1.7, 1.3), diffusivity=("0.2 + 0.1*sin(x)", 0.1), shape=(120, 72), bounds=[(-3, 3), (-2, 2)],
        inside="(x/2.9)^2 + (y/1.8)^2 < 1", initial="exp(-6*((x - 1)^2 + y^2))", reaction="-0.1*u", end=3),
        lambda u: -0.1 * u, linear=True),
    "heavy-tail": Entrant(Problem(
        orders=0.7, skew=-0.5, diffusivity=0.6, shape=3000, bounds=(-80, 40), initial="1/(1 + x^4)", end=5)),
    "pumped-box": Entrant(Problem(
        orders=(1.9, 1.6, 1.4), diffusivity=0.2, capacity="1 + z^2", shape=(35, 30, 26), bounds=_CUBE,
        source="cos(4*t)*exp(-12*(x^2 + y^2 + z^2))", end=2),
        timing=lambda t: np.cos(4 * t)),
    "channel": Entrant(Problem(
        orders=(1.8, 2), skew=(0.9, 0), diffusivity=(0.05, 0.01), velocity=("1 - y^2", 0), shape=(200, 40),
        bounds=[(0, 12), (-1, 1)], edges=[["absorbing", "open"], "reflecting"], initial="exp(-4*(x - 2)^2)", end=6)),
    "combustion": Entrant(Problem(
        orders=1.8, diffusivity=0.02, shape=700, bounds=(0, 5), initial="exp(-4*x^2)", edges="reflecting",
        reaction="12*u^2*(1 - u)", end=6),
        lambda u: 12 * u * u * (1 - u)),
    "brusselator": Entrant(Problem(
        orders=1.6, isotropic=True, shape=(72, 72), bounds=[(0, 20)] * 2, edges="periodic", end=6, species={
            "a": {"diffusivity": 0.3, "initial": "1 + 0.3*sin(0.2*pi*x)*cos(0.3*pi*y)", "reaction": "1 - 4*a + a^2*b"},
            "b": {"diffusivity": 1.5, "initial": 3, "reaction": "3*a - a^2*b"}}),
        lambda a, b: [1 - 4 * a + a * a * b, 3 * a - a * a * b]),
    "grazing": Entrant(Problem(
        orders=(1.2, 1.5), diffusivity=0.04, velocity=(0.3, 0), shape=(100, 60), bounds=[(-2, 4), (-2, 2)],
        initial="exp(-3*(x^2 + y^2))", reaction="2*u*(1 - u)*(u - 0.1)", end=5),
        lambda u: 2 * u * (1 - u) * (u - 0.1)),
    "cooling-3d": Entrant(Problem(
        orders=(1.6, 1.6, 2), diffusivity=0.15, shape=(36, 36, 24), bounds=_CUBE,
        initial="2*exp(-4*(x^2 + y^2 + z^2))", reaction="-u^4", end=0.8),
        lambda u: -np.square(u * u)),
}

# Nothing is tuned to these.
UNSEEN = {
    "estuary": Entrant(Problem(
        orders=(1.5, 1.9), skew=(0.5, 0), diffusivity=(0.08, 0.03), velocity=(0.6, 0), shape=(160, 56),
        bounds=[(-2, 8), (-1.5, 1.5)], edges=["absorbing", "reflecting"], end=5,
        source="(t < 1.5)*exp(-10*(x^2 + y^2))"),
        timing=lambda t: t < 1.5, switches=(1.5,)),
    "long-bar": Entrant(Problem(
        orders=1.55, capacity="2 + cos(x)", shape=5000, bounds=(-10, 10), initial="exp(-(x - 1)^2)", end=2)),
    "ring": Entrant(Problem(
        orders=1.5, isotropic=True, diffusivity=0.3, shape=(140, 140), bounds=_SQUARE,
        inside="(x^2 + y^2 < 0.95)*(x^2 + y^2 > 0.1)", initial="exp(-20*((x - 0.6)^2 + y^2))", end=0.3)),
    "seasons-3d": Entrant(Problem(
        orders=(1.3, 1.7, 1.8), diffusivity=0.1, shape=(44, 32, 28), bounds=_CUBE,
        source="(2 + cos(3*t))*exp(-9*((x + 0.3)^2 + y^2 + z^2))", end=3),
        timing=lambda t: (2 + np.cos(3 * t)) / 3),
    "harvest": Entrant(Problem(
        orders=1.4, diffusivity=0.5, shape=1500, bounds=(-15, 15), initial="0.8*exp(-x^2/9)",
        reaction="u*(1 - u) - 0.2*u/(0.3 + abs(u))", end=8),
        lambda u: u * (1 - u) - 0.2 * u / (0.3 + np.abs(u))),
    "epidemic": Entrant(Problem(
        orders=(1.5, 1.5), shape=(90, 90), bounds=[(0, 12)] * 2, edges="reflecting", end=7, species={
            "a": {"diffusivity": 0.05, "initial": 1, "reaction": "-1.5*a*b"},
            "b": {"diffusivity": 0.1, "initial": "0.1*exp(-(x - 4)^2 - (y - 5)^2)", "reaction": "1.5*a*b - 0.4*b"}}),
        lambda a, b: [-1.5 * a * b, 1.5 * a * b - 0.4 * b]),
    "nerve": Entrant(Problem(
        orders=1.8, shape=800, bounds=(0, 80), edges="reflecting", end=40, species={
            "a": {"diffusivity": 1, "initial": "exp(-x^2/30)", "reaction": "a*(1 - a)*(a - 0.1) - b"},
            "b": {"diffusivity": 0, "initial": 0.001, "reaction": "0.005*(a - 2*b)"}}),
        lambda a, b: [a * (1 - a) * (a - 0.1) - b, 0.005 * (a - 2 * b)]),
    "quench-3d": Entrant(Problem(
        orders=1.6, isotropic=True, diffusivity=0.05, shape=(32, 32, 32), bounds=[(0, 2 * pi)] * 3, edges="periodic",
        initial="0.3*sin(x + cos(z))*cos(2*y) + 0.1*sin(3*z)", reaction="u - u^3", end=5),
        _double_well),
}
# fmt: on
