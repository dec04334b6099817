"""What an exception from users' code means."""

import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
_PACKAGE = str(Path(__file__).parent.parent)
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_FRAMES = 10


class Raised(Exception):
    """Wraps whatever users' code raised, since an event loop does not survive a `SystemExit`."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(original)
        self.original = original

    @property
    def is_signal(self) -> bool:
        """Whether it steers the test, as a skip does. That is no fault of the code."""
        signals: list[type[BaseException]] = [KeyboardInterrupt]
        # Code that raises one of these has imported its module, so we need not.
        if pytest := sys.modules.get("pytest"):
            signals += [pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception]
        if unittest := sys.modules.get("unittest"):
            signals.append(unittest.SkipTest)
        return isinstance(self.original, tuple(signals))

    @property
    def is_failure(self) -> bool:
        """Whether it is a failed assert or `pytest.fail`, but not pytest-timeout's use of that."""
        # A task group, such as that of an MCP session, wraps an assert that fails inside it.
        if isinstance(self.original, BaseExceptionGroup):
            return any(Raised(inner).is_failure for inner in self.original.exceptions)
        pytest, timeout = sys.modules.get("pytest"), sys.modules.get("pytest_timeout")
        if not (pytest and isinstance(self.original, pytest.fail.Exception)):
            return isinstance(self.original, AssertionError)
        frames = [frame for frame, _ in traceback.walk_tb(self.original.__traceback__)]
        return not (timeout and any(frame.f_globals is vars(timeout) for frame in frames))

    @property
    def message(self) -> str:
        return f"{type(self.original).__name__}: {self.original}"

    @property
    def traceback(self) -> str:
        """The user's own frames: not the gate's, a library's, or those of the errors before it."""
        report = traceback.TracebackException.from_exception(self.original)
        frames = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
        # An agent that is itself installed has only such frames.
        own = [frame for frame in frames if not frame.filename.startswith(LIBRARIES)]
        report.stack[:] = own or frames[-_MOST_FRAMES:]
        if not report.stack:
            return ""
        text = "".join(report.format(chain=False))
        if cause := _first_cause(self.original):
            text += f"caused by {type(cause).__name__}: {cause}\n"
        return text


def _first_cause(error: BaseException) -> BaseException | None:
    chain = [error]
    while (cause := chain[-1].__cause__) and all(cause is not seen for seen in chain):
        chain.append(cause)
    return chain[-1] if len(chain) > 1 else None


def call_here(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except BaseException as error:
        raise Raised(error) from None
