"""What was paid for."""

from dataclasses import dataclass


@dataclass(slots=True)
class Usage:
    """What was paid for. `calls` and the two token counts are the judge's."""

    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    agent_calls: int = 0
    agent_tokens: int = 0
    # None unless the settings give a price.
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens + self.agent_tokens

    def add(self, other: "Usage", times: int = 1) -> None:
        self.calls += times * other.calls
        self.cached_calls += times * other.cached_calls
        self.prompt_tokens += times * other.prompt_tokens
        self.completion_tokens += times * other.completion_tokens
        self.agent_calls += times * other.agent_calls
        self.agent_tokens += times * other.agent_tokens
        if other.cost is not None:
            self.cost = round((self.cost or 0.0) + times * other.cost, 12)
