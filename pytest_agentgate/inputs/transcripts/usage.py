"""Token counts, in every provider's spelling."""

from typing import Any

from pytest_agentgate.inputs.transcripts.shapes import amount, bare, fields
from pytest_agentgate.model.run import ModelCall

_TOTAL = (("totaltokens", "totaltokencount"),)
# Each group is one count under its several names. The groups add up.
_INPUT = (
    ("inputtokens", "prompttokens", "requesttokens", "prompttokencount", "totalinputtokens"),
    # Anthropic, Bedrock and Gemini count these apart from the input.
    ("cachecreationinputtokens", "cachewriteinputtokens"),
    ("cachereadinputtokens",),
    ("tooluseprompttokencount",),
)
_OUTPUT = (
    ("outputtokens", "completiontokens", "responsetokens", "candidatestokencount"),
    ("thoughtstokencount",),
)


def token_count(usage: Any) -> int | None:
    counts = _counts(usage)
    return _sum(counts, _TOTAL) or _sum(counts, _INPUT + _OUTPUT)


def model_call(usage: Any, model: str = "") -> ModelCall:
    counts = _counts(usage)
    total, given, made = (_sum(counts, groups) for groups in (_TOTAL, _INPUT, _OUTPUT))
    if total and given is not None:
        # Gateways count cached tokens both within the input and beside it.
        given = min(given, max(total - (made or 0), 0))
        # Some providers count thinking in the total alone.
        made = total - given
    return ModelCall(model or None, given, made)


def _counts(usage: Any) -> dict[str, float]:
    numbers = ((key, amount(value)) for key, value in fields(usage).items())
    return {bare(key): number for key, number in numbers if number is not None}


def _sum(counts: dict[str, float], groups: tuple[tuple[str, ...], ...]) -> int | None:
    found = (next((counts[name] for name in names if name in counts), None) for names in groups)
    known = [count for count in found if count is not None]
    return int(sum(known)) if known else None
