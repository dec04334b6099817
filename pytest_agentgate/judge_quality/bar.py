"""What a judge's figures lack for a qualification, and how many more labels it would take."""

from pytest_agentgate.common.settings import QualificationBar
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.judge_quality.intervals import wilson_at
from pytest_agentgate.model.judge_records import JudgeFigures
from pytest_agentgate.model.metrics import Estimate

_MOST_LABELS = 10_000


def shortfalls(figures: JudgeFigures, bar: QualificationBar) -> list[str]:
    rates, lacks = figures.rates, []
    if figures.cases < bar.min_labels:
        lacks.append(
            f"{counted(figures.cases, 'held-out label')} (copies count once), of "
            f"{bar.min_labels} needed: add {bar.min_labels - figures.cases} more"
        )
    floors = {"accuracy": bar.min_accuracy, "position_consistency": bar.min_position_consistency}
    lacks += [
        f"{name.replace('_', ' ')} {percent(rates[name].value)}, below {percent(floor)}"
        for name, floor in floors.items()
        if name in rates and rates[name].value < floor
    ]
    # On mostly good runs, a judge that passes everything is accurate and of no use.
    if (labels := figures.labels) is not None:
        sides = [
            ("false passes", "fail", rates.get("false_pass"), bar.max_false_pass_rate),
            ("false blocks", "pass", rates.get("false_block"), bar.max_false_block_rate),
        ]
        for errors, side, rate, most in sides:
            if lack := _side(errors, side, labels[side], rate, most, bar.min_labels_per_side):
                lacks.append(lack)
    return lacks


def disproves(figures: JudgeFigures, bar: QualificationBar) -> bool:
    """Whether the whole interval of some rate is on the wrong side of the bar."""
    floors = {"accuracy": bar.min_accuracy, "position_consistency": bar.min_position_consistency}
    ceilings = {"false_pass": bar.max_false_pass_rate, "false_block": bar.max_false_block_rate}
    return any(
        rate.high < floors.get(name, 0) or rate.low > ceilings.get(name, 1)
        for name, rate in figures.rates.items()
    )


def _side(
    errors: str, side: str, count: int, rate: Estimate | None, most: float, least: int
) -> str | None:
    observed = rate.value if rate else 0.0
    sizes = range(max(count, least), max(count, least) + _MOST_LABELS)
    needed = next((n for n in sizes if wilson_at(observed, n).high <= most), None)
    if needed == count:
        return None
    runs = f"{counted(count, 'distinct run')} labelled {side}"
    if rate is None or (count < least and needed is not None):
        why = f", to show that {errors} are under {percent(most)}" if (needed or 0) > least else ""
        return f"{runs}: add {(needed or least) - count:,} more{why}"
    found = (
        f"{errors} {percent(rate.value)} of {runs}, and up to {percent(rate.high)} (95% interval), "
        f"where {percent(most)} is allowed"
    )
    if needed is None:
        return f"{found}: improve the rubric or the judge"
    return f"{found}: at this rate, add {needed - count:,} more"
