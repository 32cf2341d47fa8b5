"""Train a model of omega, for -riesz_omega_model. It runs on one rank."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from ..errors import InputError
from ..config import options
from ..problems.files import load_problem
from ..relaxation import model
from .judging import judge
from .systems import Family
from .training import train, train_as_in_paper
from .trial import USES


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("train_omega", description=__doc__)
    add, family, count = parser.add_argument, Family(), options.COUNT.parse
    add("file", nargs="?", type=Path, default=model.SHIPPED, help="the model (default: the shipped one)")
    add("--problems", type=count, help="how many for each kind of level (default: 300, or 50 to judge)")
    add("--seed", type=count, default=1)
    add("--axes", type=int, nargs="+", choices=(1, 2, 3), default=family.axes)
    add("--orders", type=float, nargs=2, metavar=("LOW", "HIGH"), default=family.orders)
    add("--anisotropy", type=options.POSITIVE.parse, default=family.anisotropy)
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
    family = Family(tuple(arguments.axes), tuple(arguments.orders), arguments.anisotropy)
    if arguments.judge:
        for kind, regressor in model.load(arguments.file).items():
            means = judge(kind, regressor, family, arguments.problems or 50, arguments.seed)
            print(f"{kind} levels, mean iterations:", ", ".join(f"{k} {v:.2f}" for k, v in means.items()))
        return
    if arguments.paper:
        settings = {"paper": arguments.paper}
        regressors = {"galerkin": train_as_in_paper(load_problem(arguments.paper))}
    else:
        settings = {"problems": arguments.problems or 300, "seed": arguments.seed, **asdict(family)}
        regressors = {kind: train(kind, family, settings["problems"], arguments.seed) for kind in USES}
    model.save(model.Model(1, settings, regressors), arguments.file)
    print(f"Wrote {arguments.file}")


if __name__ == "__main__":
    try:
        with threadpool_limits(1):  # the same sums in the same order on every run
            main()
    except InputError as error:
        raise SystemExit(f"train_omega: {error}") from None
