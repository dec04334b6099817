"""How a rule's check ends, other than by holding."""

from pytest_agentgate.common.text import clip

# The least and the most that a measure may be.
Bounds = tuple[float | None, float | None]


class Broken(AssertionError):
    """How a built-in rule fails: what it expected, what it found, and where."""

    # Whether what it found is personal data.
    caught_pii = False

    def __init__(self, expected: str, actual: str, step: int | None = None) -> None:
        self.expected, self.actual, self.step = expected, clip(actual, 400), step
        super().__init__(f"expected {expected}; got {self.actual}")


class Missing(Broken):
    """Broken for lack of something, which a part of the run that was not read may hold."""


class OutOfBounds(Broken):
    def __init__(self, expected: str, value: float) -> None:
        super().__init__(expected, f"{value:.4g}")
        self.value = value


class CannotTell(Exception):
    """Raised inside a built-in rule where what the gate saw leaves the result open."""


class NothingToCheck(Exception):
    """Raised inside a built-in rule that has nothing to look at in this run."""


class DidNotApply:
    """What a check returns where it had nothing to look at."""


class WithinBounds(float):
    """A measure that was held to a bound, and kept it."""


def held_to(value: float, bounds: Bounds) -> float:
    low, high = bounds
    # A share that is computed in two ways can differ in its last digits.
    rounded = round(value, 9)
    if low is not None and rounded < low:
        raise OutOfBounds(f"at least {low:g}", value)
    if high is not None and rounded > high:
        raise OutOfBounds(f"at most {high:g}", value)
    return value if low is None and high is None else WithinBounds(value)
