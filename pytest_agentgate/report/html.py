"""One self-contained page. Jinja escapes all that it shows, and its script sets only text."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.text import clip, counted, listed, percent, printable
from pytest_agentgate.model.vocabulary import LAYERS
from pytest_agentgate.report import canary_wording, charts, wording
from pytest_agentgate.report.case_views import CaseViews
from pytest_agentgate.report.lift_wording import lift_text
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.report.strength import TITLES as DAMAGE_TITLES
from pytest_agentgate.report.terminal import RATE_NAMES, provenance, spending
from pytest_agentgate.results.metrics import breakdown

_SCRIPTS = (
    *("dom.js", "store.js", "search.js", "difference.js", "transcript.js", "case.js"),
    *("label_store.js", "labels.js", "list.js", "navigation.js"),
)
_STYLES = ("base.css", "overview.css", "cases.css")


def html_report(run: StoredRun) -> Iterator[str]:
    views = CaseViews(run)
    yield from _report(run, views, views.labels.state(run.settings) if run.settings else None)
    yield from _blocks(views)


def served_report(run: StoredRun, views: CaseViews) -> Iterator[str]:
    """The page asks the viewer for the labels, so it stays right when they change."""
    yield "".join(_report(run, views, None, served=True))
    yield from _blocks(views)


def _blocks(views: CaseViews) -> Iterator[str]:
    for block in views.blocks.packed():
        yield f"<template>{block}</template>\n"
    yield "</body>\n</html>\n"


def runs_page(runs: Sequence[Any], folder: str, problem: str) -> str:
    page = _page("runs.html.jinja", ("dom.js",), runs=runs, folder=folder, problem=problem)
    return "".join(page)


def _report(
    run: StoredRun, views: CaseViews, labels: dict[str, Any] | None, *, served: bool = False
) -> Iterator[str]:
    record, suites = run.record, views.labels.suites
    index = {
        "run": record and record.run_id,
        "served": served,
        "cases": views.rows,
        "suites": {
            name: {
                "mode": suite.plan.mode,
                "criteria": [c for rubric in suite.plan.rubrics for c in rubric.criteria],
            }
            for name, suite in suites.items()
        },
        "causes": [
            [(case.suite, case.id) for case in group.cases]
            for group in (record.diagnosis if record else [])
        ],
        "compared": bool(run.named_baseline or (record and record.regression)),
        "labels": labels,
    }
    of_agent = [suite for suite in suites.values() if suite.plan.grading.scores_agent]
    agent_cases = [case for suite in of_agent for case in suite.outcomes.values()]
    return _page(
        "report.html.jinja",
        _SCRIPTS,
        run=run,
        record=record,
        served=served,
        rows=views.rows,
        has_label_figures=served or bool(labels and labels["figures"]),
        blind_spots=views.blind_spots.all(),
        results=suites,
        agent_cases=agent_cases,
        means=breakdown(agent_cases),
        # With no `<`, nothing in the JSON can end its element.
        index=Markup(safe_json(index).replace("<", "\\u003c")),
    )


def _page(template: str, scripts: tuple[str, ...], **values: Any) -> Iterator[str]:
    script, style = _joined(scripts), _joined(_STYLES)
    values |= {"script": Markup(script), "script_hash": _hash(script)}
    values |= {"style": Markup(style), "style_hash": _hash(style)}
    return _templates().get_template(template).generate(values)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pytest_agentgate.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.globals |= {
        "canary_wording": canary_wording,
        "charts": charts,
        "wording": wording,
        "DAMAGE_TITLES": DAMAGE_TITLES,
        "LAYERS": LAYERS,
        "RATE_NAMES": RATE_NAMES,
    }
    filters = (breakable, clip, counted, lift_text, listed, percent, provenance, spending)
    environment.filters |= {function.__name__: function for function in filters}
    return environment


def breakable(text: str) -> Markup:
    """A long test id may wrap between its parts, so that it need not within a word."""
    return Markup("<wbr>").join(re.split(r"(?<=::)|(?<=/)|(?=\[)", _shown(text)))


def _shown(value: Any) -> Any:
    return printable(redact(value)) if type(value) is str else value


def _joined(names: tuple[str, ...]) -> str:
    folder = files("pytest_agentgate.report") / "page"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
