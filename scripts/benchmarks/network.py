"""A solve over MPI's TCP transport, and a model of a cluster that is fitted to it."""

from __future__ import annotations

import math
from types import SimpleNamespace

from petsc_riesz.parallel.partition import Partition

from .launches import work
from .races import Rows

# MPICH then treats the ranks as if each had a node of its own, and uses sockets.
TCP = {"UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp", "MPIR_CVAR_NOLOCAL": "1"}
_SHAPE, _MODELLED, _NODE, _FAST_LINK = (160,) * 3, (1024,) * 3, 64, 25e9
_HALO_BYTES = 15  # for each point of the finest halo, over all levels, as the section `messages` counts them


def _best(ranks: int, *job: object, **variables: str) -> dict[str, float]:
    return min((work(ranks, *job, **variables) for _ in range(3)), key=lambda run: run["seconds"])


def _sent(shape: tuple[int, ...], count: int) -> tuple[tuple[int, ...], int, float]:
    """The grid of ranks, and an inner rank's messages and bytes in one iteration."""
    ranks = Partition.best(SimpleNamespace(size=count), shape).ranks
    sides = [n / along for n, along in zip(shape, ranks)]
    transposes = 16 * math.prod(sides) * sum(1 - 1 / along for along in ranks)
    halo = math.prod(side + 6 * min(along - 1, 2) for side, along in zip(sides, ranks)) - math.prod(sides)
    neighbours, levels = math.prod(min(along, 3) for along in ranks) - 1, math.log2(min(sides))
    return (
        ranks,
        round(2 * sum(along - 1 for along in ranks) + 4 * neighbours * levels),
        transposes + _HALO_BYTES * halo,
    )


def network() -> Rows:
    """Two ranks at 160³ through shared memory and through TCP on loopback; then a MODEL, not a measurement.

    The model is of one iteration at 1024³, with 64 ranks on a node, all of whose messages share one link.
    """
    near, far = _best(2, "solve", *_SHAPE), _best(2, "solve", *_SHAPE, **TCP)
    latency = _best(2, "latency", **TCP)["seconds"]
    point = near["seconds"] / near["iterations"] / (math.prod(_SHAPE) / 2)
    _, messages, size = _sent(_SHAPE, 2)
    link = 2 * size / ((far["seconds"] - near["seconds"]) / far["iterations"] - messages * latency)
    yield "what", "figure"
    yield "measured: shared memory and TCP", f"{near['seconds']:.2f} s and {far['seconds']:.2f} s"
    yield "measured: a short message over TCP", f"{1e6 * latency:.0f} µs"
    yield "fitted: work on a point, and the link", f"{1e9 * point:.0f} ns, and {link / 1e9:.1f} GB/s"
    for count in (64, 512, 4096, 32768):
        ranks, messages, size = _sent(_MODELLED, count)
        busy = point * math.prod(_MODELLED) / count
        shares = (busy / (busy + messages * latency + _NODE * size / rate) for rate in (link, _FAST_LINK))
        yield (
            f"modelled: {count} ranks as {' x '.join(map(str, ranks))}",
            f"{1e3 * busy:.1f} ms of work, {size / 1e6:.1f} MB in {messages} messages; "
            "efficiency {:.0%} on that link, {:.0%} on one of 25 GB/s".format(*shares),
        )
