"""The paper's printed counts."""

import csv
from dataclasses import replace

import pytest
from launch import ROOT, run

import petsc_riesz as riesz

with (ROOT / "scripts/paper-tables.csv").open() as file:
    ROWS = [row for row in csv.DictReader(file) if row["n"] == "64"]


def first_count(name, **changes):
    return riesz.solve(replace(riesz.load_problem(f"paper-{name}"), **changes), (64, 64)).iterations[0]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['example']}-{row['order_x']}")
def test_rows_of_the_tables(row, options):
    orders = float(row["order_x"]), float(row["order_y"])
    options("-riesz_paper -riesz_steps 4")
    assert first_count(row["example"], orders=orders) <= int(row["gpr_cycles"])
    options("-riesz_omega 1")
    assert first_count(row["example"], orders=orders) == pytest.approx(int(row["omega_one_cycles"]), abs=1)
    options("-ksp_type cg -pc_type none")
    assert first_count(row["example"], orders=orders) == pytest.approx(int(row["cg_iterations"]), rel=0.04)


def test_two_grid_method_near_its_bound(options):
    options("-riesz_paper -riesz_steps 4 -ts_max_steps 1 -pc_mg_levels 2 -riesz_omega 1.04")
    assert first_count("3.1") == pytest.approx(795, abs=5)


@pytest.mark.slow
def test_the_figures_are_drawn(tmp_path):
    done = run(1, "python", ROOT / "scripts/reproduce_paper", "--largest", 64, "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("paper-*.png"))) == 3
