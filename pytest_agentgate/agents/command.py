"""An agent that is a program: JSON on its standard input, and JSON on its standard output."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

from pydantic import Field

from pytest_agentgate.agents.remote import MAX_RESPONSE, Send, Templated, excerpt, too_large
from pytest_agentgate.agents.template import PLACEHOLDER, Values, prepared, with_environment
from pytest_agentgate.common import secrets
from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.common.command_line import split_command
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.observe.relay import relayed
from pytest_agentgate.trial.recorder import Recorder

CommandLine = Annotated[str, Field(min_length=1)] | Annotated[list[str], Field(min_length=1)]
_SHELL_WORDS = {"|", "||", "&&", "&", ";", "<", ">", ">>", "2>", "2>&1"}
_ERROR_LINES = 12


class _Launch(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    request: Any


class CommandAgent(Templated):
    """A program that is started for each turn, with no shell."""

    command: CommandLine = Field(description="The program and its arguments.")
    cwd: Path = Path()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    observe: bool = Field(default=True, description="Whether to relay and see its model calls.")

    def check(self) -> None:
        _ = self._launch

    @cached_property
    def _launch(self) -> _Launch:
        if PLACEHOLDER.search(str(self.command)):
            raise UsageError("a case reaches the command on stdin; move {{...}} to `request`")
        words = _split(self.command) if isinstance(self.command, str) else self.command
        words = with_environment(words, "the agent's command")
        if words[0] == "python":
            words[0] = sys.executable
        if not self.cwd.is_dir():
            raise UsageError(f"the agent's `cwd`, {self.cwd}, is not a folder")
        own = with_environment(self.env, "the agent's `env`")
        secrets.protect_named(own)
        return _Launch(words, own, prepared(self.request, "the agent's `request`"))

    @contextlib.asynccontextmanager
    async def _connected(self, recorder: Recorder) -> AsyncIterator[Send]:
        environment = {"PYTHONIOENCODING": "utf-8", **os.environ, **self._launch.environment}
        with relayed(recorder.watch, environment if self.observe else {}) as addresses:
            yield partial(self._send, environment | addresses)

    async def _send(self, environment: dict[str, str], values: Values) -> Any:
        request = dumps(values.request(self._launch.request)) + "\n"
        # Files, not pipes: a child that the program leaves behind would hold a pipe open.
        try:
            with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
                status = await _ended(self._start(request, environment, out, err), out, err)
                output, errors = _text(out), _text(err)
        except OSError as error:
            name = error.filename or self._launch.words[0]
            raise CallError(f"cannot run the agent's command {name}: {error.strerror}") from None
        if status != 0:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            last = (errors.strip() or output).splitlines()[-_ERROR_LINES:]
            raise CallError("\n".join([f"the agent's command {how}", *map(excerpt, last)]))
        try:
            return json.loads(output)
        except (ValueError, RecursionError):
            raise CallError(
                "the agent's command must print one JSON value, and its logs to stderr; "
                f"it printed: {excerpt(output)}"
            ) from None

    def _start(
        self, request: str, environment: dict[str, str], out: IO[bytes], err: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        with tempfile.TemporaryFile() as given:
            given.write(request.encode())
            given.seek(0)
            return subprocess.Popen(
                self._launch.words,
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=self.cwd,
                env=environment,
                start_new_session=True,
            )


def _split(line: str) -> list[str]:
    try:
        words = split_command(line)
    except ValueError as error:
        raise UsageError(f"the agent's command: {error}; write it as a list of words") from None
    if not words or _SHELL_WORDS.intersection(words):
        raise UsageError("the agent's command runs with no shell; give one program, or a script")
    return words


async def _ended(process: subprocess.Popen[bytes], *outputs: IO[bytes]) -> int:
    """However this ends, so do the process and its children."""
    started = monotonic()
    try:
        while True:
            status = process.poll()
            if any(os.fstat(file.fileno()).st_size > MAX_RESPONSE for file in outputs):
                raise too_large("output")
            if status is not None:
                return status
            await asyncio.sleep(min(0.05, 0.002 + (monotonic() - started) / 20))
    finally:
        _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        # macOS answers "not permitted" for a group that has only zombies left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MAX_RESPONSE).decode("utf-8-sig", "replace")
