"""Train a model of omega, for -riesz_omega_model. It runs on one rank."""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from ..config import options
from ..errors import InputError
from ..problems.files import load_problem
from ..relaxation import model
from .judging import judge
from .systems import FAMILIES
from .training import train, train_as_in_paper

_PROBLEMS = {"galerkin": 300, "banded": 900}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("train_omega", description=__doc__)
    add, count = parser.add_argument, options.COUNT.parse
    add("file", nargs="?", type=Path, default=model.SHIPPED, help="the model (default: the shipped one)")
    add(
        "--problems",
        type=count,
        help="how many for each kind of level (default: 300 Galerkin and 900 banded; 50 to judge)",
    )
    add("--seed", type=count, default=1)
    add("--axes", type=int, nargs="+", choices=(1, 2, 3))
    add("--orders", type=float, nargs=2, metavar=("LOW", "HIGH"))
    add("--anisotropy", type=options.POSITIVE.parse)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--paper", metavar="PROBLEM", help="the paper's recipe, on a gallery name or a file")
    mode.add_argument("--judge", action="store_true", help="train nothing: compare the model with other omegas")
    arguments = parser.parse_args()
    if arguments.paper and arguments.file == model.SHIPPED:
        parser.error("--paper needs a file of its own")
    if (arguments.problems or 0) > model.MOST_POINTS or not arguments.file.parent.is_dir():
        parser.error(f"a model needs a folder that exists, and at most {model.MOST_POINTS} problems")
    return arguments


def main() -> None:
    arguments = _arguments()
    ranges = {name: value for name in ("axes", "orders", "anisotropy") if (value := getattr(arguments, name))}
    families = {kind: replace(family, **ranges) for kind, family in FAMILIES.items()}
    if arguments.judge:
        for kind, regressor in model.load(arguments.file).items():
            means = judge(kind, regressor, families[kind], arguments.problems or 50, arguments.seed)
            print(f"{kind} levels, mean iterations:", ", ".join(f"{k} {v:.2f}" for k, v in means.items()))
        return
    if arguments.paper:
        settings = {"paper": arguments.paper}
        regressors = {"galerkin": train_as_in_paper(load_problem(arguments.paper))}
    else:
        counts = {kind: arguments.problems or count for kind, count in _PROBLEMS.items()}
        drawn = {kind: {"problems": counts[kind], **asdict(family)} for kind, family in families.items()}
        settings = {"seed": arguments.seed, **drawn}
        regressors = {kind: train(kind, family, counts[kind], arguments.seed) for kind, family in families.items()}
    model.save(model.Model(2, settings, regressors), arguments.file)
    print(f"Wrote {arguments.file}")


if __name__ == "__main__":
    try:
        with threadpool_limits(1):  # the same sums in the same order on every run
            main()
    except InputError as error:
        raise SystemExit(f"train_omega: {error}") from None
