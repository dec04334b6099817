"""Why a case did not pass, as the text of its test result."""

from collections.abc import Iterator
from textwrap import indent

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.text import clip, listed
from pytest_agentgate.model.grades import PairResult, Quote, RubricResult
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.report.sharing import shareable

_WIDTH = 400


def headline(case: CaseRecord) -> str:
    kind = f"{case.decision}{', hard' if case.hard else ''}"
    return shareable(case)(f"{kind}: {_line(case.summary)}")


def explain(case: CaseRecord) -> str:
    place = f" ({case.file}{f':{case.line}' if case.line else ''})" if case.file else ""
    lines = [headline(case), f"case:     {case.id}{place}"]
    # A conversation's row has no input of its own.
    asked = [case.input, *(trial.run.input for trial in case.trials if trial.run)]
    if question := next((value for value in asked if value is not None), None):
        lines.append(f"input:    {_line(question)}")
    if case.expected is not None:
        lines.append(f"expected: {_line(case.expected)}")
    for attempt, trials in enumerate([*case.attempts, case.trials], 1):
        told: set[str] = set()
        for number, verdict in enumerate(trials, 1):
            names = [f"attempt {attempt}"] if case.attempts else []
            if len(trials) > 1:
                names.append(f"trial {number}")
            if not names:
                lines += _verdict(verdict)
                continue
            lines.append(f"{', '.join(names)}: {verdict.decision}: {_line(verdict.summary)}")
            if not verdict.passed and verdict.summary not in told:
                told.add(verdict.summary)
                lines += [indent(text, "  ") for text in _verdict(verdict)]
    return shareable(case)("\n".join(lines))


def brief_account(run: Run) -> str:
    """The answer and the calls, on one line."""
    calls = f" after {_calls(run)}" if run.tool_calls else ""
    return f'"{_line(run.output)}"{calls}'


def transcripts(case: CaseRecord) -> str:
    """Every step of each trial that did not pass."""
    lines = []
    for number, verdict in enumerate(case.trials, 1):
        if verdict.run and not verdict.passed:
            lines.append(f"transcript of trial {number}:")
            for step in verdict.run.steps:
                lines.append(indent(f"{step.number} {step.kind}: {step.content}", "  "))
    return shareable(case)("\n".join(lines))


def _calls(run: Run) -> str:
    return listed([_call(call) for call in run.tool_calls], 5)


def _call(call: ToolCall) -> str:
    """With what went wrong in it, which is often why the agent answered as it did."""
    spelt = f"{call.name}({clip(as_text(call.args), 80)})"
    if call.error:
        return f"{spelt} [failed: {clip(call.error, 80)}]"
    if call.altered == "mock":
        return f"{spelt} [mocked]"
    return f"{spelt} [result altered: {call.altered}]" if call.altered else spelt


def _line(value: object) -> str:
    return clip(as_text(value), _WIDTH)


def _verdict(verdict: Verdict) -> Iterator[str]:
    if verdict.run:
        yield f"output:   {_line(verdict.run.output)}"
        if verdict.run.tool_calls:
            yield f"calls:    {_calls(verdict.run)}"
    for rule in verdict.rules:
        if rule.status != "pass":
            yield from _rule(rule, verdict.run)
    for rubric in verdict.rubrics:
        yield from _rubric(rubric)
    if verdict.pair:
        yield from _pair(verdict.pair)
    if verdict.error and verdict.error.traceback:
        yield verdict.error.traceback.rstrip()


def _rule(rule: RuleResult, run: Run | None) -> Iterator[str]:
    yield f"{'soft ' if rule.soft else ''}rule {rule.name} [{rule.layer}] {rule.wording}"
    if rule.expected is not None:
        yield f"  expected: {_line(rule.expected)}"
        yield f"  actual:   {_line(rule.actual)}"
    else:
        yield indent(rule.message, "  ")
    if run and rule.step and rule.step <= len(run.steps):
        yield f"  step {rule.step}:   {_line(run.steps[rule.step - 1].content)}"


def _rubric(rubric: RubricResult) -> Iterator[str]:
    samples = len(rubric.sample_scores)
    spread = f" (mean of {samples} samples, spread {rubric.spread:.2f})" if samples > 1 else ""
    yield (
        f"rubric {rubric.name} v{rubric.version}: {rubric.score:.2f}{spread}, "
        f"needs {rubric.min_score:g}"
    )
    for criterion in rubric.criteria:
        critical = ", critical" if criterion.critical else ""
        yield (
            f"  {criterion.score:.2f}  {criterion.id} (band {criterion.band}, weight "
            f"{criterion.weight:g}{critical}): {_line(criterion.explanation)}"
        )
        for quote in criterion.evidence[:5] if criterion.judged else ():
            yield f'        {quote_place(quote)}: "{_line(quote.text)}"'


def quote_place(quote: Quote) -> str:
    if quote.step is None:
        return "invented, not in the run"
    place = f"step {quote.step}" if quote.step else "input"
    return f"{place}; no evidence: {quote.objection}" if quote.objection else place


def _pair(pair: PairResult) -> Iterator[str]:
    yield f"against:  {_line(pair.other.output)}"
    for comparison in pair.comparisons:
        order = "second" if comparison.swapped else "first"
        result = "tied" if comparison.pick == "tie" else "won" if comparison.won else "lost"
        reason = f": {_line(comparison.reason)}" if comparison.reason else ""
        yield f"  round {comparison.round + 1}, shown {order}, {result}{reason}"
