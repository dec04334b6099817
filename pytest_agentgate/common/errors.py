"""The ways in which a run can go wrong, apart from the agent failing."""

from collections.abc import Iterable
from difflib import get_close_matches

# The HTTP statuses of a service that is overloaded or out of reach.
OUTAGE_STATUSES = (429, 502, 503, 504)


class UsageError(Exception):
    """Bad input. The message says where, what is wrong, and the remedy."""


class CallError(Exception):
    """One call to an agent or a judge gave no usable result; other calls may succeed."""


class Outage(CallError):
    """The other side could not be reached, was overloaded, or did not answer in time."""


class SimulatedUserError(CallError):
    """The judge's model broke while it played the user, which is no fault of the agent's."""


class StopRun(Exception):
    """No further call can or may succeed: a refused key, an outage, a spent budget."""


class BudgetSpent(StopRun):
    """The next call would pass the limit that the user set."""


def suggestion(word: object, known: Iterable[str]) -> str:
    """The remedy for a name that is not among the known ones."""
    names = sorted(known)
    if close := get_close_matches(str(word).lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(names) or '(none)'}"


def is_outage(error: BaseException | None, *, any_timeout: bool = True) -> bool:
    """Whether a service was out of reach. HTTP libraries raise their own errors from these.

    Without `any_timeout`, a timeout counts only beneath an error that holds the request which
    got no answer. Any other may be that of code which was merely slow.
    """
    seen: set[int] = set()
    of_request = False
    while error is not None and id(error) not in seen:
        of_request = of_request or "request" in dir(error)
        if isinstance(error, Outage | ConnectionError):
            return True
        if isinstance(error, TimeoutError) and (any_timeout or of_request):
            return True
        holders = (error, getattr(error, "response", None))
        if any(getattr(each, "status_code", None) in OUTAGE_STATUSES for each in holders):
            return True
        seen.add(id(error))
        # An error that merely happened while another was handled, as in a fallback, is its own.
        wraps = of_request or any(argument is error.__context__ for argument in error.args)
        error = error.__cause__ or (error.__context__ if wraps else None)
    return False
