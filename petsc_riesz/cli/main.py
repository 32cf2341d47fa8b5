"""The entry point: it starts PETSc, runs a subcommand and turns its errors into an exit status."""

from __future__ import annotations

import gc
import sys
import traceback
from importlib import import_module

import petsc4py

from ..errors import ConvergenceError, InputError
from .arguments import USAGE, Arguments


def main() -> int:
    """0 if solved, 1 if a solve failed, 2 on bad input, and 128 plus its number after a signal."""
    arguments = Arguments.split(sys.argv[1:])
    fault = arguments.fault()
    gc.disable()  # the imports make many objects and no garbage
    try:
        petsc4py.init([sys.argv[0], *([] if fault or not arguments.words else arguments.options)])
    except RuntimeError:  # an options file that it cannot parse; PETSc has said so
        return 2
    # These modules start PETSc when they are imported.
    from mpi4py import MPI

    from ..output.signals import Interrupted, Terminated
    from .terminal import complain

    gc.freeze()
    gc.enable()
    try:
        if fault:
            raise InputError(fault)
        _dispatch(arguments)
    except (InputError, ConvergenceError) as error:
        complain("\n".join([str(error), *getattr(error, "__notes__", [])]))
        return 2 if isinstance(error, InputError) else 1
    except Terminated as stop:
        complain(stop.message)
        raise
    except Interrupted as stop:
        complain(str(stop))
        return 130
    except (Exception, KeyboardInterrupt) as error:  # the other ranks may not know, and would wait for ever
        status = _explain(error)
        if MPI.COMM_WORLD.size > 1:
            MPI.COMM_WORLD.Abort(status)
        return status
    return 0


def _dispatch(arguments: Arguments) -> None:
    from ..config import options
    from ..implicit.failures import unwrapped
    from .terminal import show

    if not arguments.words:
        show(f"{USAGE}\n{options.help_text()}")
        return
    if "-help" in arguments.options:
        show(options.help_text("Operator", "Problem", "Command"))
    with unwrapped():
        import_module(f".{arguments.words[0]}", __package__).run(*arguments.words[1:])


def _explain(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        print("petsc-riesz: interrupted", file=sys.stderr, flush=True)
        return 130
    if isinstance(error, MemoryError):
        print("petsc-riesz: out of memory: use fewer points or more nodes", file=sys.stderr, flush=True)
        return 2
    traceback.print_exception(error)
    return 1
