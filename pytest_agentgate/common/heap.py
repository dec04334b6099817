"""Keeps the garbage collector out of work that only allocates."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def building() -> Iterator[None]:
    """For importing a large library or loading a dataset, whose objects live as long as the run.

    No sweep, during it or later, would free any of them; so they are left out of all.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def release() -> None:
    """The run is over. A process that goes on may sweep again; one that exits need not."""
    gc.unfreeze()
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
