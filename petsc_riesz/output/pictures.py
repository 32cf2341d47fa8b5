"""A line in 1D, a map in 2D, three slices in 3D, and their animation. Rank 0 reads only what it draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

from ..numerics.grid import AXIS_NAMES, Array, Grid
from ..run.run import Run
from .files import write_on_root
from .frames import Frame, Frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STILL = (".png", ".pdf", ".svg")
_POINTS = {1: 8192, 2: 1024, 3: 512}  # drawn along an axis, at most
_ANIMATED = 100  # frames at most
_SHORTEST_SHOW, _MEAN_SHOW = 20, 100  # milliseconds for a frame of an animation

View = tuple[int, ...]  # the axes that a panel shows
Redraw = Callable[[list[Array]], None]


def new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure  # which takes longer than a small solve

    return Figure(figsize=(width, height), dpi=100, layout="compressed")


def save_figure(path: Path, comm: MPI.Comm, draw: Callable[[], Figure]) -> None:
    """Collective. Rank 0 draws."""
    write_on_root(path, comm, lambda draft: draw().savefig(draft, format=path.suffix[1:].lower(), dpi=130))


def write_picture(path: Path, frames: Frames, run: Run) -> None:
    """Collective. The last frame."""
    save_figure(path, run.comm, lambda: next(_drawn(frames, frames.all[-1:], run)))


def write_curves(path: Path, frames: Frames, run: Run) -> None:
    """Collective. The series: a panel for the probes, one for the total and one for the extremes."""
    columns = run.series.columns()
    times, several = columns.pop("t"), len(frames.names) > 1

    def draw() -> Figure:
        groups: dict[str, list[str]] = {"at the probes": [], "total": [], "least and greatest": []}
        for name in columns:
            kind = name.partition(".")[2] if several else name
            groups[
                "least and greatest" if kind in ("min", "max") else "total" if kind == "total" else "at the probes"
            ].append(name)
        groups = {title: names for title, names in groups.items() if names}
        figure = new_figure(6.4, 0.6 + 2.2 * len(groups))
        for axes, (title, names) in zip(figure.subplots(len(groups), sharex=True), groups.items()):
            lines = [axes.plot(times, columns[name], marker="." * (len(times) < 30))[0] for name in names]
            for text in axes.legend(lines, names).get_texts():
                text.set_parse_math(False)
            axes.set(ylabel=title)
            axes.grid(alpha=0.3)
        axes.set(xlabel="t")
        figure.suptitle(Path(run.problem.name).name, parse_math=False)
        return figure

    save_figure(path, run.comm, draw)


def write_animation(path: Path, frames: Frames, run: Run) -> None:
    """Collective. A GIF on one scale, in which each frame lasts in proportion to its step."""
    count = len(frames.all)
    shown = [frames.all[round(i)] for i in np.linspace(0, count - 1, min(count, _ANIMATED))]
    steps = np.diff([frame.time for frame in shown])
    lasting = [max(round(_MEAN_SHOW * step / steps.mean(), -1), _SHORTEST_SHOW) for step in steps] + [_MEAN_SHOW]

    def animate(draft: Path) -> None:
        first, *others = map(_image, _drawn(frames, shown, run))
        first.save(draft, "GIF", save_all=True, append_images=others, duration=lasting if others else 0, loop=0)

    write_on_root(path, run.comm, animate)


def _image(figure: Figure) -> Any:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    figure.set_layout_engine("none")  # later frames keep this layout, which is steadier and faster
    return Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)


def _drawn(frames: Frames, shown: Sequence[Frame], run: Run) -> Iterator[Figure]:
    """One figure with a row of panels for each species, showing each frame in turn."""
    grid, count = frames.grid, len(frames.names)
    views = list(combinations(range(grid.ndim), min(grid.ndim, 2)))

    def cuts(frame: Frame, species: int) -> list[Array]:
        return [np.array(frames.open(frame)[*_selection(grid, view), species]) for view in views]

    height = np.clip(1 + 3.8 * np.ptp(grid.bounds[-1]) / np.ptp(grid.bounds[0]), 2.8, 6)
    width, height = {1: (6.4, 4), 2: (5.6, height), 3: (11, 3.6)}[grid.ndim]
    beside = grid.ndim == 2 and height > 4  # square maps look best side by side
    figure = new_figure(*((width * count, height) if beside else (width, height * (1 + 0.8 * (count - 1)))))
    rows = figure.subplots(*((1, count) if beside else (count, len(views))), squeeze=False).reshape(count, -1)
    redraws = []
    for species, (name, panels) in enumerate(zip(frames.names, rows)):
        ends = np.array([(cut.min(), cut.max()) for frame in shown for cut in cuts(frame, species)])
        limits, masked = (float(ends.min()), float(ends.max())), run.equation.outside is not None
        redraws.append(
            _line(panels[0], grid, limits, name) if grid.ndim == 1 else _maps(panels, grid, limits, name, views, masked)
        )
    title = Path(run.problem.name).name
    heading = figure.suptitle(title, parse_math=False)
    for frame in shown:
        for species, redraw in enumerate(redraws):
            redraw(cuts(frame, species))
        heading.set_text(f"{title},  t = {frame.time:.4g}" if run.timing else title)
        yield figure


def _selection(grid: Grid, view: View) -> tuple[slice | int, ...]:
    """Evenly spread points of the axes in view, and the middle of any other."""
    strides = [-(-n // _POINTS[grid.ndim]) for n in grid.shape]
    return tuple(
        slice(stride // 2, None, stride) if axis in view else n // 2
        for axis, (n, stride) in enumerate(zip(grid.shape, strides))
    )


def _line(axes: Any, grid: Grid, limits: tuple[float, float], name: str) -> Redraw:
    (line,) = axes.plot(grid.bounds[0], limits)  # which sets the scale
    axes.set(xlabel="x", xlim=grid.bounds[0], ylim=axes.get_ylim())
    axes.set_ylabel(name, parse_math=False)
    axes.grid(alpha=0.3)
    line.set(xdata=grid.axes()[0][_selection(grid, (0,))], marker="." if grid.size < 32 else "")
    return lambda cuts: line.set_ydata(cuts[0])


def _maps(panels: Any, grid: Grid, limits: tuple[float, float], name: str, views: list[View], masked: bool) -> Redraw:
    from matplotlib.colors import Normalize

    size = max(-limits[0], limits[1])
    signed = min(-limits[0], limits[1]) > 0.05 * size
    norm = Normalize(-size, size) if signed else Normalize(*limits)
    edges = [(points[0] - h / 2, points[-1] + h / 2) for points, h in zip(grid.axes(), grid.spacing)]
    images = []
    for axes, (across, up) in zip(panels, views):
        ratio = np.ptp(grid.bounds[across]) / np.ptp(grid.bounds[up])
        style = {"cmap": "RdBu_r" if signed else "viridis", "aspect": "equal" if 0.2 < ratio < 5 else "auto"}
        images.append(axes.imshow([[0]], norm=norm, origin="lower", extent=edges[across] + edges[up], **style))
        axes.set(xlabel=AXIS_NAMES[across], ylabel=AXIS_NAMES[up], facecolor="0.85")
        for hidden in set(range(grid.ndim)) - {across, up}:
            axes.set_title(f"{AXIS_NAMES[hidden]} = {grid.axes()[hidden][grid.shape[hidden] // 2]:.3g}")
    bar = panels[0].figure.colorbar(images[0], cax=panels[-1].inset_axes((1.04, 0, 0.05, 1)))
    bar.set_label(name, parse_math=False)

    def redraw(cuts: list[Array]) -> None:
        for image, cut in zip(images, cuts):
            image.set_data(np.ma.masked_equal(cut.T, 0) if masked else cut.T)

    return redraw
