"""All that belongs to one trial of one case."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.model.case import Case
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.observe.exchange import Handler
from pytest_agentgate.trial.recorder import Recorder
from pytest_agentgate.trial.user_code import UserCode


@dataclass(slots=True, eq=False)
class Trial:
    """One run of the agent on one case, and the grading of that run."""

    suite: str
    case: Case
    # Counted from 0.
    number: int

    # What the engine lends to the trial.
    user_code: UserCode
    to_run: Callable[[Any], Run]
    judge: ConnectedJudge | None
    # Limits the calls in flight to judges that are users' own code.
    judge_slots: asyncio.Semaphore

    # They may answer, rewrite or refuse each of the agent's model calls.
    handlers: list[Handler] = field(default_factory=list)
    # Whether no other trial's agent runs meanwhile.
    alone: bool = False
    # Whether it must draw new replies from the model, and so neither reuses nor stores any.
    fresh: bool = False
    # Whether its model calls, and its simulated user's, are answered from the reuse store.
    reuses: bool = False

    # What the trial gathers. There is a recorder once its agent has started.
    recorder: Recorder | None = None
    usage: Usage = field(default_factory=Usage)
    # Entries for `--gate-record`, by key.
    recording: dict[str, Any] = field(default_factory=dict)
    # Log records that wait for the case's own report; None lets them through as they come.
    logs: list[logging.LogRecord] | None = None
    # The agent's own exception, for a debugger.
    raised: BaseException | None = None
    # A failed assert after the `yield` of `per_case`.
    cleanup_failure: BaseException | None = None
