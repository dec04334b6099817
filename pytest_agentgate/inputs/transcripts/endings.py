"""How a model's reply ended, in every provider's words."""

from enum import StrEnum

from pytest_agentgate.inputs.transcripts.shapes import Fields, bare, fields, word


class Ending(StrEnum):
    """Why a reply is not whole. The text becomes `Run.error`."""

    LENGTH = "its reply was cut short by the token cap; raise the cap"
    FILTER = "its reply was stopped by the provider's content filter"
    ERROR = "the provider broke off its reply with an error"


_REASONS = {
    Ending.LENGTH: "length maxtokens maxoutputtokens modellength modelcontextwindowexceeded",
    Ending.FILTER: "contentfilter contentfiltered guardrailintervened refusal safety recitation "
    "blocklist prohibitedcontent spii imagesafety sensitive",
    Ending.ERROR: "error failed cancelled incomplete malformedfunctioncall unexpectedtoolcall "
    "malformedtooluse malformedmodeloutput insufficientsystemresource",
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}
_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")


def finish_reason(data: Fields) -> str:
    """The reason as the provider wrote it, or the empty text."""
    if reason := word(data, *_KEYS) or word(fields(data.get("incomplete_details")), "reason"):
        # Some SDKs give a member of an enum.
        return str(getattr(reason, "value", reason))
    status = word(data, "status")
    return status if status in ("failed", "cancelled", "incomplete") else ""


def ending_of(reason: str) -> Ending | None:
    return _ENDINGS.get(bare(reason))


def announces_calls(reason: str) -> bool:
    return bare(reason) in ("toolcalls", "toolcall", "tooluse", "functioncall")
