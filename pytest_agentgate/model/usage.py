"""What was paid for."""

from dataclasses import dataclass

_COUNTS = (
    *("calls", "cached_calls", "prompt_tokens", "completion_tokens"),
    *("agent_calls", "agent_tokens", "model_calls", "reused_calls", "reused_tokens", "unpriced"),
)


@dataclass(slots=True)
class Usage:
    """What was paid for. Money is None unless the settings give a price."""

    # The judge's.
    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None

    # The agent's runs, and what they spent on live calls to a model.
    agent_calls: int = 0
    agent_tokens: int = 0
    model_calls: int = 0
    # None if any of it is unknown, which `unpriced` counts. `priced_cost` is the known part.
    agent_cost: float | None = None
    priced_cost: float | None = None
    unpriced: int = 0

    # The agent's model calls that stored replies answered.
    reused_calls: int = 0
    reused_tokens: int = 0
    saved_cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens + self.agent_tokens

    @property
    def known_cost(self) -> float:
        """Of the judge and the agent together."""
        return (self.cost or 0.0) + (self.priced_cost or 0.0)

    def add(self, other: "Usage", times: int = 1) -> None:
        if other == NO_USAGE:
            return
        for name in _COUNTS:
            if count := getattr(other, name):
                setattr(self, name, getattr(self, name) + times * count)
        self.cost = _plus(self.cost, other.cost, times)
        self.priced_cost = _plus(self.priced_cost, other.priced_cost, times)
        self.saved_cost = _plus(self.saved_cost, other.saved_cost, times)
        self.agent_cost = None if self.unpriced else self.priced_cost


# To compare with, and never to add to.
NO_USAGE = Usage()


def _plus(money: float | None, more: float | None, times: int) -> float | None:
    return money if more is None else round((money or 0.0) + times * more, 12)
