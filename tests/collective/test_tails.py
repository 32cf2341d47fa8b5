"""Products in which tiny values keep their digits, and the plans of an operator that changes in time."""

import gc
import math
import tracemalloc

import dense
import numpy as np
import pytest

import petsc_riesz as riesz
from petsc_riesz.parallel.events import traffic
from petsc_riesz.parallel.product import AxisProduct, DenseProduct
from petsc_riesz.plugin.operator import Operator


def transport_of(grid, *arguments, **keys):
    mat = riesz.create_operator(grid, *arguments, **keys)
    return mat.getPythonContext().operator.transport


def product(transport, x, transposed=False):
    """With all ranks' points."""
    own = transport.partition.numbers().ravel()
    Operator(transport).apply(x[own], y := np.empty(len(own)), transposed)
    return transport.partition.comm.allreduce(np.bincount(own, y, len(x)))


@pytest.mark.parametrize("edges", ["absorbing", "periodic", "reflecting", "open"])
@pytest.mark.parametrize("skew", [0.0, 0.6])
def test_a_point_spreads_at_the_tempered_rate_however_small_that_is(edges, skew):
    grid, order, tempering = riesz.Grid(401, (0, 400), edges), 1.5, 0.5
    plain = transport_of(grid, order, skew=skew, tempering=tempering)
    careful = plain.keeping_tails()
    assert careful.keeps_tails and not plain.keeps_tails
    (x,), (h,) = grid.axes(), grid.spacing
    distance, rates = x - x[200], -product(careful, 1.0 * (np.arange(401) == 200)) / h
    far = (np.abs(distance) > 80) & (np.abs(distance) < 170)
    length = np.abs(distance[far])
    strength = math.gamma(1 + order) * np.sin(np.pi * order / 2) / np.pi * (1 + skew * np.sign(distance[far]))
    assert np.allclose(rates[far] / (strength * length ** (-1 - order) * np.exp(-tempering * length)), 1, rtol=2e-3)


@pytest.mark.layout
@pytest.mark.parametrize("transposed", [False, True])
def test_keeping_the_tails_changes_nothing_else(transposed):
    grid = riesz.Grid((150, 7), edges=[("reflecting", "open"), "periodic"])
    keys = {"diffusivity": lambda x, y: 1 + x * y, "skew": (0.4, 0), "tempering": 9.0, "velocity": 1.0}
    plain, x = transport_of(grid, (1.4, 0.8), **keys), dense.random(grid.size)
    assert dense.error(product(plain.keeping_tails(), x, transposed), product(plain, x, transposed)) < 1e-12


def test_some_operators_have_no_such_product():
    assert transport_of(riesz.Grid((20, 20)), 1.5, isotropic=True).keeping_tails() is None
    assert transport_of(riesz.Grid(10_000), 1.5).keeping_tails() is None


@pytest.mark.layout
def test_an_axis_of_order_two_needs_no_transpose():
    grid = riesz.Grid((200, 150), edges=["absorbing", "periodic"])
    transport, (x, y) = transport_of(grid, (1.5, 2), diffusivity=(0, 1)), grid.coordinates()
    wave, before = (np.sin(2 * np.pi * y) + 0 * x).ravel(), traffic["Transpose", "messages"]
    assert dense.error(product(transport, wave), (300 * np.sin(np.pi / 150)) ** 2 * wave) < 1e-10
    assert traffic["Transpose", "messages"] == before


class Census(riesz.Observer):
    """The planned products that are alive, and the memory that Python and NumPy hold, at some steps."""

    def __init__(self, *steps):
        self.steps, self.plans, self.bytes = steps, [], []

    def record(self, run):
        if run.step in self.steps:
            gc.collect()
            self.plans.append(sum(isinstance(each, AxisProduct | DenseProduct) for each in gc.get_objects()))
            self.bytes.append(tracemalloc.get_traced_memory()[0])


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(63, 63), (150, 20)], ids=["dense products", "FFTs"])
def test_a_skew_that_changes_in_time_leaves_no_pile_of_plans(shape):
    keys = {"orders": 1.5, "skew": "0.5*sin(t)", "form": "pointwise", "initial": 1, "method": "beuler"}
    census = Census(10, 60)
    tracemalloc.start()
    try:
        riesz.solve(riesz.Problem(**keys, shape=shape, end=1, steps=60), observers=[census])
    finally:
        tracemalloc.stop()
    assert census.plans[1] < census.plans[0] + 10  # the solvers hold a few earlier operators
    # The bounded caches of the levels' bands are still filling. A plan for each step would take megabytes.
    assert census.bytes[1] - census.bytes[0] < 1e6
