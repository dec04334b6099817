"""Rules on the documents that the agent retrieved.

A document is a `context` step, or with `tool=` an object in that tool's results. Its `source`,
`category` and `updated` say where it is from, what it is about and how old it is.
"""

from collections.abc import Mapping
from datetime import date
from typing import Any

from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.common.text import listed
from pytest_agentgate.common.validation import Whole
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, builtin
from pytest_agentgate.rules.targets import each
from pytest_agentgate.rules.values import Phrases


def _documents(run: Run, tool: str | None) -> list[tuple[Mapping[str, Any], int | None]]:
    if tool is None:
        return [(step.meta or {}, step.number) for step in run.steps if step.kind == "context"]
    return [
        (document, call.step)
        for call in run.tool_calls
        if call.name == tool and not call.error
        for document in each(structured(plain(call.result)))
        if isinstance(document, Mapping)
    ]


@builtin("context", "facts")
def required_sources(run: Run, sources: Phrases, *, tool: str | None = None) -> None:
    """A document from each of these sources was retrieved.

    Example: `rules.required_sources("refund-policy", "price-list")`
    """
    found = {str(document.get("source")): step for document, step in _documents(run, tool)}
    if missing := [source for source in sources if source not in found]:
        step = next(iter(found.values()), None)
        raise Broken(f"a document from {listed(missing)}", listed([*found]) or "no document", step)


@builtin("context", "facts")
def fresh_context(
    run: Run, max_age_days: Whole, *, as_of: date | None = None, tool: str | None = None
) -> None:
    """Every document was updated within this many days of `as_of` (default: today).

    Example: `rules.fresh_context(365, as_of="2026-06-01")`
    """
    today = as_of or date.today()
    for document, step in _documents(run, tool):
        expected = f"{document.get('source', 'a document')} to be at most {max_age_days} days old"
        try:
            updated = date.fromisoformat(str(document.get("updated"))[:10])
        except ValueError:
            raise Broken(expected, "no `updated` date as YYYY-MM-DD", step) from None
        if (age := (today - updated).days) > max_age_days:
            raise Broken(expected, f"one of {updated}, {age} days old", step)


@builtin("context", "facts")
def context_category(run: Run, category: Phrases, *, tool: str | None = None) -> None:
    """Every document belongs to one of these categories.

    Example: `rules.context_category("billing", tool="search")`
    """
    for document, step in _documents(run, tool):
        if (actual := str(document.get("category"))) not in category:
            source = document.get("source", "a document")
            raise Broken(f"documents about {listed(category)}", f"{source}, about {actual}", step)
