"""A line in 1D, a map in 2D, three slices in 3D, and their animation. Rank 0 reads only what it draws."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

from ..numerics.grid import AXIS_NAMES, Array, Grid
from .files import write_on_root
from .frames import Frame, Frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STILL = (".png", ".pdf", ".svg")
_POINTS = {1: 8192, 2: 1024, 3: 512}  # drawn along an axis, at most
_ANIMATED = 100  # frames at most


def new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure  # which takes longer than a small solve

    return Figure(figsize=(width, height), dpi=100, layout="compressed")


def save_figure(path: Path, comm: MPI.Comm, draw: Callable[[], Figure]) -> None:
    """Collective. Rank 0 draws."""
    write_on_root(path, comm, lambda draft: draw().savefig(draft, format=path.suffix[1:].lower(), dpi=130))


def write_picture(path: Path, frames: Frames, title: str, masked: bool) -> None:
    """Collective. The last frame."""
    save_figure(path, frames.slabs.comm, lambda: next(_drawn(frames, frames.all[-1:], title, masked)))


def write_animation(path: Path, frames: Frames, title: str, masked: bool) -> None:
    """Collective. A GIF on one scale."""
    count = len(frames.all)
    shown = [frames.all[round(i)] for i in np.linspace(0, count - 1, min(count, _ANIMATED))]

    def animate(draft: Path) -> None:
        first, *others = map(_image, _drawn(frames, shown, title, masked))
        first.save(draft, "GIF", save_all=True, append_images=others, duration=100, loop=0)

    write_on_root(path, frames.slabs.comm, animate)


def _image(figure: Figure) -> Any:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    figure.set_layout_engine("none")  # later frames keep this layout, which is steadier and faster
    return Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)


def _drawn(frames: Frames, shown: Sequence[Frame], title: str, masked: bool) -> Iterator[Figure]:
    """One figure, showing each frame in turn."""
    grid = frames.grid
    views = list(combinations(range(grid.ndim), min(grid.ndim, 2)))

    def cuts(frame: Frame) -> list[Array]:
        u = np.load(frames.path(frame), mmap_mode="r")
        return [np.array(u[_selection(grid, view)]) for view in views]

    ends = np.array([(cut.min(), cut.max()) for frame in shown for cut in cuts(frame)])
    height = np.clip(1 + 3.8 * np.ptp(grid.bounds[-1]) / np.ptp(grid.bounds[0]), 2.8, 6)
    figure = new_figure(*{1: (6.4, 4), 2: (5.6, height), 3: (11, 3.6)}[grid.ndim])
    limits = float(ends.min()), float(ends.max())
    update = _line(figure, grid, limits) if grid.ndim == 1 else _maps(figure, grid, limits, views, masked)
    heading = figure.suptitle(title, parse_math=False)
    for frame in shown:
        update(cuts(frame))
        steady = frame.step == 0 and len(frames.all) == 1
        heading.set_text(title if steady else f"{title},  t = {frame.time:.4g}")
        yield figure


def _selection(grid: Grid, view: tuple[int, ...]) -> tuple[slice | int, ...]:
    """Evenly spread points of the axes in view, and the middle of any other."""
    strides = [-(-n // _POINTS[grid.ndim]) for n in grid.shape]
    return tuple(
        slice(stride // 2, None, stride) if axis in view else n // 2
        for axis, (n, stride) in enumerate(zip(grid.shape, strides))
    )


def _line(figure: Figure, grid: Grid, limits: tuple[float, float]) -> Callable[[list[Array]], None]:
    (low, high), axes = grid.bounds[0], figure.subplots()
    points = np.arange(*_selection(grid, (0,))[0].indices(grid.size))  # type: ignore[union-attr]
    (line,) = axes.plot([low, high], limits)  # which sets the scale
    axes.set(xlabel="x", ylabel="u", xlim=(low, high), ylim=axes.get_ylim())
    axes.grid(alpha=0.3)
    marker = "." if grid.size < 32 else ""
    line.set(xdata=low + grid.spacing[0] * (points + 1), marker=marker)
    return lambda cuts: line.set_ydata(cuts[0])


def _maps(
    figure: Figure, grid: Grid, limits: tuple[float, float], views: list[tuple[int, ...]], masked: bool
) -> Callable[[list[Array]], None]:
    from matplotlib.colors import Normalize

    size = max(-limits[0], limits[1])
    signed = min(-limits[0], limits[1]) > 0.05 * size
    norm = Normalize(-size, size) if signed else Normalize(*limits)
    edges = [(low + h / 2, high - h / 2) for (low, high), h in zip(grid.bounds, grid.spacing)]
    panels, images = figure.subplots(1, len(views), squeeze=False)[0], []
    for axes, (across, up) in zip(panels, views):
        ratio = np.ptp(grid.bounds[across]) / np.ptp(grid.bounds[up])
        style = {"cmap": "RdBu_r" if signed else "viridis", "aspect": "equal" if 0.2 < ratio < 5 else "auto"}
        images.append(
            axes.imshow([[0]], norm=norm, origin="lower", extent=edges[across] + edges[up], **style)
        )
        axes.set(xlabel=AXIS_NAMES[across], ylabel=AXIS_NAMES[up], facecolor="0.85")
        for hidden in set(range(grid.ndim)) - {across, up}:
            axes.set_title(f"{AXIS_NAMES[hidden]} = {grid.axes()[hidden][grid.shape[hidden] // 2]:.3g}")
    figure.colorbar(images[0], cax=panels[-1].inset_axes((1.04, 0, 0.05, 1)), label="u")

    def update(cuts: list[Array]) -> None:
        for image, cut in zip(images, cuts):
            image.set_data(np.ma.masked_equal(cut.T, 0) if masked else cut.T)

    return update
