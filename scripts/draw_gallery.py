"""Draws docs/images/gallery.png."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import petsc_riesz as riesz

ROOT = Path(__file__).resolve().parent.parent
PANELS = {
    "a skewed plume in an aquifer": (riesz.load_problem("aquifer"), None),
    "the time to leave an ellipse": (riesz.load_problem("ellipse"), None),
    "coarsening on a disc": (riesz.load_problem("allen-cahn"), None),
    "Gray–Scott patterns": (replace(riesz.load_problem(ROOT / "examples/gray_scott.toml"), shape=(192, 192)), "v"),
}

if __name__ == "__main__":
    figure = Figure(figsize=(11, 2.3), layout="constrained")
    panels = figure.subplots(1, len(PANELS), width_ratios=(1.6, 1.6, 1, 1))
    for axes, (title, (problem, species)) in zip(panels, PANELS.items()):
        u = riesz.solve(problem).array(species).T
        axes.imshow(np.ma.masked_equal(u, 0), origin="lower", aspect="auto", cmap="viridis")
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(ROOT / "docs/images/gallery.png", dpi=90)
