"""What a process holds, for the tests that look for leaks.

The resident size cannot tell: it also rises by megabytes when MPI first touches its shared pages.
"""

import ctypes
import gc

import numpy as np
import pytest

_LIBC = ctypes.CDLL(None)
needs_glibc = pytest.mark.skipif(not hasattr(_LIBC, "mallinfo2"), reason="only glibc tells how much is allocated")


class _Mallinfo(ctypes.Structure):
    _names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in _names.split()]


def held():
    """The bytes that malloc has given out, and the number of Python's containers."""
    _LIBC.mallinfo2.restype = _Mallinfo
    info = _LIBC.mallinfo2()
    return info.uordblks + info.hblkhd, len(gc.get_objects())


def growth(readings, rounds_between):
    """Of both, for each round. A leak shows in most stretches, but a cache or a pool that fills only in a few."""
    return np.median(np.diff(readings, axis=0), axis=0) / rounds_between
