"""Keeps the garbage collector out of work that only allocates."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For importing a large library or loading a dataset, where a sweep would free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def mark_as_old() -> None:
    """Move every object to the oldest generation, so that the next sweep does not walk it."""
    gc.freeze()
    gc.unfreeze()


@contextmanager
def present_objects_unswept() -> Iterator[None]:
    """Leave what exists now, which is mostly modules, out of the sweeps until this ends."""
    gc.freeze()
    try:
        yield
    finally:
        # An object that is still frozen at exit is never finalized, so a file would lose its end.
        gc.unfreeze()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Cases and results live to the end of a run, so frequent sweeps only walk them again."""
    before = gc.get_threshold()
    # A threshold of 0 is somebody's way to turn the collector off.
    if before[0]:
        gc.set_threshold(max(before[0], 50_000), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
