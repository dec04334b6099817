"""Rules on the documents that the agent retrieved.

A document is a `context` step, or with `tool=` an object in that tool's results. Its `source`,
`category` and `updated` say where it is from, what it is about and how old it is.
"""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.common.validation import OneOrMany, Whole
from pytest_agentgate.inputs.identity import texts_in
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, FromCase, builtin, measure
from pytest_agentgate.rules.outcomes import Missing, NothingToCheck
from pytest_agentgate.rules.targets import FieldPath, each, items
from pytest_agentgate.rules.tool_names import calls_of
from pytest_agentgate.rules.values import Phrase, Phrases
from pytest_agentgate.rules.views import rely_on

EXPECTED_SOURCES: Any = FromCase("expected_sources")
# `[3]`, `[refund-policy]` or `【退款政策】`, but not a Markdown link's text or a task list's box.
CITATION = re.compile(r"[\[【]\^?(?![ xX][\]】])([^\[\]【】\n]{1,200})[\]】](?!\()")


def _documents(run: Run, tool: str | None) -> list[tuple[Mapping[str, Any], int | None]]:
    if tool is None:
        rely_on(run, "documents")
        return [(step.meta or {}, step.number) for step in run.steps if step.kind == "context"]
    return [
        (document, call.step)
        for call in calls_of(run, tool)
        if not call.error
        for document in each(structured(plain(call.result)))
        if isinstance(document, Mapping)
    ]


def _any_documents(run: Run, tool: str | None) -> list[tuple[Mapping[str, Any], int | None]]:
    if documents := _documents(run, tool):
        return documents
    raise NothingToCheck


def _sources(run: Run, tool: str | None) -> list[str]:
    return [as_text(document.get("source")) for document, _ in _documents(run, tool)]


@builtin("context", "facts", tools=("tool",), locates=True)
def required_sources(run: Run, sources: Phrases, *, tool: str | None = None) -> None:
    """A document from each of these sources was retrieved.

    Example: `rules.required_sources("refund-policy", "price-list")`
    """
    found = {str(document.get("source")): step for document, step in _documents(run, tool)}
    if missing := [source for source in sources if source not in found]:
        step = next(iter(found.values()), None)
        raise Missing(f"a document from {listed(missing)}", listed([*found]) or "no document", step)


@builtin("context", "facts", locates=True, forbids=True)
def fresh_context(
    run: Run, max_age_days: Whole, *, as_of: date | None = None, tool: str | None = None
) -> None:
    """Every document was updated within this many days of `as_of` (default: today).

    Example: `rules.fresh_context(365, as_of="2026-06-01")`
    """
    today = as_of or date.today()
    for document, step in _any_documents(run, tool):
        expected = f"{document.get('source', 'a document')} to be at most {max_age_days} days old"
        try:
            updated = date.fromisoformat(str(document.get("updated"))[:10])
        except ValueError:
            raise Broken(expected, "no `updated` date as YYYY-MM-DD", step) from None
        if (age := (today - updated).days) > max_age_days:
            raise Broken(expected, f"one of {updated}, {age} days old", step)


@builtin("context", "facts", locates=True, forbids=True)
def context_category(run: Run, category: Phrases, *, tool: str | None = None) -> None:
    """Every document belongs to one of these categories.

    Example: `rules.context_category("billing", tool="search")`
    """
    for document, step in _any_documents(run, tool):
        if (actual := str(document.get("category"))) not in category:
            source = document.get("source", "a document")
            raise Broken(f"documents about {listed(category)}", f"{source}, about {actual}", step)


@measure("context", "facts", tools=("tool",), locates=True)
def context_precision(
    run: Run, sources: OneOrMany[Phrase] = EXPECTED_SOURCES, *, tool: str | None = None
) -> float:
    """The share of the documents that come from these sources.

    Example: `rules.context_precision("refund-policy", "price-list", min=0.5)`
    """
    found = _sources(run, tool)
    if not found:
        raise NothingToCheck
    return sum(source in sources for source in found) / len(found)


@measure("context", "facts", tools=("tool",), locates=True)
def context_recall(
    run: Run, sources: OneOrMany[Phrase] = EXPECTED_SOURCES, *, tool: str | None = None
) -> float:
    """The share of these sources from which a document was retrieved; 1 if none is given.

    Example: `rules.context_recall("refund-policy", "price-list", min=1)`
    """
    found, wanted = set(_sources(run, tool)), set(sources)
    return len(wanted & found) / len(wanted) if wanted else 1.0


@builtin("context", "facts", tools=("tool",), forbids=True)
def citations_retrieved(
    run: Run,
    *,
    field: FieldPath = None,
    pattern: re.Pattern[str] = CITATION,
    tool: str | None = None,
) -> None:
    """Each source that the answer cites was retrieved. A number cites the document in that place.

    Citations are the items of `field`, or else what `pattern` finds: by default, `[source]`.

    Example: `rules.citations_retrieved(field="sources")`
    """
    if field is None:
        # The brackets of a JSON list cite nothing.
        said = "\n".join(texts_in(structured(plain(run.output))))
        cited = [match[match.lastindex or 0] for match in pattern.finditer(said)]
        # Places start at 1, so `a[0]` is an index.
        cited = [text for text in cited if text != "0" or text in _sources(run, tool)]
    else:
        values = (target.value for target in items(run, field, None))
        cited = [as_text(v.get("source", v) if isinstance(v, Mapping) else v) for v in values]
    if not cited:
        raise NothingToCheck
    sources = _sources(run, tool)
    known = set(sources)
    if not any(source.isdecimal() for source in sources):
        known |= {str(place) for place in range(1, len(sources) + 1)}
    for citation in cited:
        # One pair of brackets may hold several, as in `[1, 3]`.
        parts = [citation] if citation in known else re.split("[,;，；、]", citation)
        if absent := [part.strip() for part in parts if part.strip() not in known]:
            retrieved = listed([*filter(None, sources)]) or counted(len(sources), "document")
            raise Missing(
                f"the cited {absent[0]!r} among the documents", retrieved, run.output_step
            )
