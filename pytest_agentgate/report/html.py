"""One self-contained page. Jinja escapes all that it shows, and its script sets only text."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.text import clip, counted, listed, percent, printable
from pytest_agentgate.model.vocabulary import LAYERS
from pytest_agentgate.report import charts, wording
from pytest_agentgate.report.case_views import CaseViews
from pytest_agentgate.report.lift_wording import lift_text
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.report.terminal import RATE_NAMES, provenance, spending, variant_lines
from pytest_agentgate.results.metrics import breakdown

_SCRIPTS = ("dom.js", "store.js", "case.js", "list.js")
_STYLES = ("base.css", "overview.css", "cases.css")


def html_report(run: StoredRun) -> Iterator[str]:
    views, record = CaseViews.of(run), run.record
    script, style = _joined(_SCRIPTS), _joined(_STYLES)
    index = {
        "cases": views.rows,
        "modes": {suite.name: suite.plan.mode for suite in record.suites} if record else {},
        "causes": [
            [(case.suite, case.id) for case in group.cases]
            for group in (record.diagnosis if record else [])
        ],
        "compared": bool(run.named_baseline or (record and record.regression)),
    }
    return (
        _templates()
        .get_template("report.html.jinja")
        .generate(
            run=run,
            record=record,
            rows=views.rows,
            means=breakdown(views.outcomes),
            script=Markup(script),
            style=Markup(style),
            script_hash=_hash(script),
            style_hash=_hash(style),
            # With no `<`, nothing in the JSON can end its element.
            index=Markup(safe_json(index).replace("<", "\\u003c")),
            blocks=map(Markup, views.blocks.packed()),
        )
    )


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
        "charts": charts,
        "wording": wording,
        "LAYERS": LAYERS,
        "RATE_NAMES": RATE_NAMES,
    }
    filters = (clip, counted, lift_text, listed, percent, provenance, spending, variant_lines)
    environment.filters |= {function.__name__: function for function in filters}
    return environment


def _shown(value: Any) -> Any:
    return printable(redact(value)) if type(value) is str else value


def _joined(names: tuple[str, ...]) -> str:
    folder = files("pytest_agentgate.report") / "page"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
