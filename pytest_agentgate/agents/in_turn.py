"""Lets a derived case wait for its original, whose model replies it can then reuse."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pytest_agentgate.model.case import Case
from pytest_agentgate.trial.trial import Trial

# The originals' trials whose agents are running. Only the engine's loop touches it.
_running: dict[tuple[str, str, int], asyncio.Event] = {}


def original_id(case: Case) -> str:
    return case.derived.original if case.derived else case.id


@asynccontextmanager
async def after_its_original(trial: Trial) -> AsyncIterator[None]:
    key = trial.suite, original_id(trial.case), trial.number
    if not trial.reuses or trial.fresh:
        yield
    elif trial.case.derived:
        if has_ended := _running.get(key):
            await has_ended.wait()
        yield
    else:
        has_ended = _running[key] = asyncio.Event()
        try:
            yield
        finally:
            _running.pop(key, None)
            has_ended.set()
