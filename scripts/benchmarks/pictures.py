"""Pictures from the rows of the tables."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure


def ratios(rows: list[tuple], path: Path) -> None:
    figure = Figure(figsize=(7, 1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([f"{row[0]}, {row[1]}" for row in rows], [float(row[-1]) for row in rows])
    axes.bar_label(bars, fmt="%.1f", padding=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="times as fast as the better baseline, on one core", ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.1)
    figure.savefig(path, dpi=90)


def error_against_seconds(rows: list[tuple], path: Path) -> None:
    cases = [(case, list(own)) for case, own in groupby(rows, lambda row: row[:2])]
    figure = Figure(figsize=(3.4 * len(cases), 3.2), layout="constrained")
    panels = figure.subplots(1, len(cases), sharey=True)
    for axes, ((name, order), own) in zip(panels, cases):
        for scheme, points in groupby(own, lambda row: row[2]):
            axes.loglog(*zip(*((float(row[-1]), float(row[-2])) for row in points)), "o-", label=scheme)
        axes.set(title=f"{name}, order {order}", xlabel="seconds")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("error in L2")
    panels[0].legend()
    figure.savefig(path, dpi=90)
