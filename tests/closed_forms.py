"""Steady problems whose solutions are known, with several Jacobi modes along every line."""

import math
from functools import reduce

import numpy as np
from scipy.special import gamma

import petsc_riesz as riesz

LINEAR, SQUARE = (0.5, -0.3, 0.2), (0.7, 0.4, -0.3)  # u is a weight times Π (1 + linear ξ + square ξ²)


def polynomial(axis, xi):
    return 1 + LINEAR[axis] * xi + SQUARE[axis] * xi**2


def image(axis, order, xi, radius2=1.0):
    """What the operator makes of (radius² - ξ²)^(order/2) times the polynomial."""
    mean = radius2 / (order + 3)
    quadratic = gamma(order + 3) / 2 * (xi**2 - mean) + gamma(order + 1) * mean
    return gamma(order + 1) + LINEAR[axis] * gamma(order + 2) * xi + SQUARE[axis] * quadratic


def _problem(ndim, source, exact, inside=None, **keys):
    def named(function):
        return (
            function
            and [lambda x: function(x), lambda x, y: function(x, y), lambda x, y, z: function(x, y, z)][ndim - 1]
        )

    return riesz.Problem(
        bounds=[(-1, 1)] * ndim, source=named(source), exact=named(exact), inside=named(inside), **keys
    )


def box(*orders):
    """The problem, and the depth of a point: 0 on the edge and 1 in the middle."""

    def factors(*x):
        return [(1 - xi**2) ** (order / 2) * polynomial(axis, xi) for axis, (xi, order) in enumerate(zip(x, orders))]

    def source(*x):
        own = factors(*x)
        return sum(math.prod([*own[:a], image(a, orders[a], x[a]), *own[a + 1 :]]) for a in range(len(x)))

    problem = _problem(len(orders), source, lambda *x: math.prod(factors(*x)), orders=orders)
    return problem, lambda *x: reduce(np.minimum, (1 - xi**2 for xi in x))


def ellipsoid(order, centre, radii):
    def unit(x):
        return [(xi - c) / r for xi, c, r in zip(x, centre, radii)]

    def depth(*x):
        return 1 - sum(xi**2 for xi in unit(x))

    def source(*x):
        own = [polynomial(axis, xi) for axis, xi in enumerate(unit(x))]
        return sum(
            math.prod([*own[:a], image(a, order, xi, depth(*x) + xi**2), *own[a + 1 :]]) / radii[a] ** order
            for a, xi in enumerate(unit(x))
        )

    def exact(*x):
        return np.maximum(depth(*x), 0) ** (order / 2) * math.prod(polynomial(*pair) for pair in enumerate(unit(x)))

    return _problem(len(radii), source, exact, lambda *x: depth(*x) > 0, orders=order), depth


SHAPES = {
    "interval": box,
    "box": lambda order: box(order, 2.3 - order),
    "disc": lambda order: ellipsoid(order, (0.1137, -0.0719), (0.83, 0.83)),
    "ellipse": lambda order: ellipsoid(order, (0, 0.0213), (0.97, 0.61)),
    "ball": lambda order: ellipsoid(order, (0.0213, 0, -0.0317), (0.93, 0.93, 0.93)),
}


def errors(problem, depth, n, **arguments):
    """The greatest error away from the edge, and the greatest anywhere."""
    result = riesz.solve(problem, n, settings=riesz.Settings(rtol=1e-10), **arguments)
    points = np.meshgrid(*result.coordinates, indexing="ij")
    return np.abs(result.array() - problem.exact(*points))[depth(*points) > 0.5].max(), result.error_max


def observed_orders(problem, depth, sizes):
    """Of both errors: the slopes of lines through all sizes, since the crossings change from grid to grid."""
    return -np.polyfit(np.log(np.add(sizes, 1)), np.log([errors(problem, depth, n) for n in sizes]), 1)[0]
