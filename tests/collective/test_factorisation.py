"""LU factors as the default solver of small problems, judged by the Mat's own product, and what solves cost."""

import dense
import numpy as np
import pytest
from petsc4py import PETSc

import petsc_riesz as riesz
from petsc_riesz.plugin.price import solve_price

DENSE, BANDED = "dense LU factors", "banded LU factors"


def rising(*x):
    return 1 + sum((axis + 1) * c for axis, c in enumerate(x))


def ball(*x):
    return sum((c - 0.5) ** 2 for c in x) < 0.2


def thin_wall(*x):
    return abs(x[0] - 0.52) > 0.004


CASES = {
    "skew and drift": (DENSE, 61, "absorbing", {"orders": 1.6, "skew": 0.7, "velocity": 2.0, "scheme": "fitted"}),
    "a long line": (DENSE, 300, [("reflecting", "open")], {"orders": 1.3, "skew": -0.5, "tempering": 2.0}),
    "flux form": (DENSE, 40, "reflecting", {"orders": 1.5, "skew": 0.5, "diffusivity": rising}),
    "pointwise": (DENSE, (9, 7), "absorbing", {"orders": (1.2, 2), "diffusivity": rising, "form": "pointwise"}),
    "varying skew": (DENSE, (5, 8), "periodic", {"orders": 1.7, "skew": lambda x, y: x - y, "form": "pointwise"}),
    "mask": (DENSE, (13, 11), "absorbing", {"orders": (0.7, 1.8), "inside": ball, "scheme": "fitted"}),
    "thin wall": (DENSE, (11, 4), "absorbing", {"orders": 1.4, "inside": thin_wall, "scheme": "fitted"}),
    "three axes": (DENSE, (5, 4, 3), ["open", "periodic", "absorbing"], {"orders": (1.1, 2, 1.9), "velocity": 1.0}),
    "isotropic": (DENSE, (9, 8), "absorbing", {"orders": 1.2, "isotropic": True, "inside": ball, "scheme": "fitted"}),
    "isotropic box": (
        DENSE,
        (5, 4, 3),
        ["open", "reflecting", "periodic"],
        {"orders": 0.8, "isotropic": True, "shift": rising},
    ),
    "conduction": (BANDED, 2000, "absorbing", {"orders": 2, "diffusivity": rising, "velocity": -3.0}),
    "ring": (BANDED, 31, "periodic", {"orders": 2, "velocity": rising, "shift": rising}),
    "short ring": (BANDED, 2, "periodic", {"orders": 2, "velocity": 1.0}),
    "masked ring": (BANDED, 30, "periodic", {"orders": 2, "inside": ball, "scheme": "fitted"}),
    "fourth order": (BANDED, 17, [("absorbing", "reflecting")], {"orders": 2, "scheme": "centered4"}),
    "drift alone": (BANDED, 50, "open", {"orders": 1.5, "diffusivity": 0.0, "velocity": 1.0}),
}


def made(shape, edges, keys):
    return riesz.create_operator(riesz.Grid(shape, edges=edges), **{"shift": 3.0, **keys})


def preconditioner(mat, settings=None):
    ksp = PETSc.KSP().create()
    ksp.setOperators(mat)
    riesz.configure(ksp, settings)
    pc = ksp.getPC()
    ksp.destroy()
    pc.setUp()
    return pc


@pytest.mark.layout
@pytest.mark.parametrize("name", CASES)
def test_one_application_inverts_the_mat_and_its_transpose_for_each_shift(name):
    method, *case = CASES[name]
    pc = preconditioner(mat := made(*case))
    x = dense.random(mat.size[0])
    for change in (lambda: None, lambda: mat.shift(40.0), lambda: mat.scale(-0.5)):
        change()
        for product, inverse in ((mat.mult, pc.apply), (mat.multTranspose, pc.applyTranspose)):
            assert dense.error(dense.applied(inverse, mat, dense.applied(product, mat, x)), x) < 1e-9
        assert pc.getPythonContext().exact
        assert pc.getPythonContext().method.name == method


@pytest.mark.parametrize(
    "shape, edges, keys",
    [
        (41, "periodic", {"orders": 2, "diffusivity": rising}),
        (200, "reflecting", {"orders": 2, "velocity": 50.0}),
        (200, "reflecting", {"orders": 2, "velocity": -50.0}),
        (33, "reflecting", {"orders": 1.5, "skew": 0.8}),
        ((7, 6), "periodic", {"orders": 1.4, "diffusivity": rising, "form": "pointwise"}),
    ],
)
def test_a_closed_problem_gets_the_solution_of_mean_zero(shape, edges, keys):
    pc = preconditioner(mat := made(shape, edges, keys | {"shift": 0.0}))
    x = dense.random(mat.size[0])
    x -= x.mean()
    assert dense.error(dense.applied(pc.apply, mat, dense.applied(mat.mult, mat, x)), x) < 1e-9


@pytest.mark.parametrize("edges", ["reflecting", "periodic"])
def test_stencils_and_their_factors_keep_the_digits_of_a_tail(edges):
    n, decay = 301, 0.5
    # Far from the ends, exp(-decay |j|) is the response to a source at j = 0.
    shift = (2 * np.cosh(decay) - 2) * n**2
    pc = preconditioner(mat := made(n, edges, {"orders": 2, "shift": shift}))
    distance = np.abs(np.arange(n) - n // 2)
    tail, far = np.exp(-decay * distance), (distance > 0) & (distance < 110)
    response = dense.applied(pc.apply, mat, 2 * np.sinh(decay) * n**2 * (distance == 0))
    assert np.allclose(response[far] / tail[far], 1, rtol=1e-11)
    assert np.abs(dense.applied(mat.mult, mat, tail)[far] / tail[far]).max() < 1e-13 * shift
    assert mat.getPythonContext().operator.transport.keeps_tails


def test_factors_in_which_rounding_drowns_the_shift_are_not_called_exact():
    pc = preconditioner(made(49, "reflecting", {"orders": 2, "diffusivity": rising, "shift": 1e-11}))
    assert pc.getPythonContext().method.name == BANDED
    assert not pc.getPythonContext().exact


def test_a_multigrid_option_still_selects_multigrid():
    mat = made(300, "absorbing", {"orders": 2})
    settings = riesz.Settings(coarsening="semi")
    pc = preconditioner(mat, settings)
    assert "multigrid" in pc.getPythonContext().method.name
    assert not solve_price(mat.getPythonContext().operator, settings).direct


@pytest.mark.parametrize(
    "shape, edges, keys",
    [
        (100, "absorbing", {"orders": 1.5, "skew": 0.5}),
        (900, "absorbing", {"orders": 1.5, "skew": 0.5}),
        (900, "absorbing", {"orders": 2, "velocity": 1.0}),
        (900, "absorbing", {"orders": 2, "diffusivity": 0.0}),
        ((30, 30), "periodic", {"orders": 1.5}),
        ((30, 30), "absorbing", {"orders": 1.5}),
        ((30, 30), "absorbing", {"orders": 1.5, "shift": lambda x, y: 3 + 1e-4 * x}),
        ((30, 30), "absorbing", {"orders": 2, "inside": ball}),
    ],
)
def test_the_price_tells_what_the_default_solver_will_be(shape, edges, keys):
    mat = made(shape, edges, keys)
    price = solve_price(mat.getPythonContext().operator, riesz.Settings())
    pc = preconditioner(mat)
    context = pc.getPythonContext()
    assert price.direct == context.exact
    assert price.keeps_tails == (context.method is None or context.method.name == BANDED)
    assert (price.each < 10) == price.direct
    assert set(mat.comm.tompi4py().allgather(price)) == {price}
