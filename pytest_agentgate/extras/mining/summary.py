"""What a run of mining found, for a reader."""

from collections.abc import Iterator, Sequence

from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.extras.mining.results import Mined, MinedRule
from pytest_agentgate.extras.mining.stability import SIGNIFICANCE
from pytest_agentgate.report.tables import table
from pytest_agentgate.report.terminal import spending

_MOST_ROWS = 5


def summary(mined: Mined) -> str:
    return "\n\n".join(filter(None, _sections(mined)))


def _sections(mined: Mined) -> Iterator[str]:
    pairs, counts = mined.pairs, mined.candidates
    tried = counts["wrong_way"] + counts["not_separating"] + counts["resampled"]
    yield (
        f"{counted(pairs['train'], 'training pair')} on {counted(pairs['train_inputs'], 'input')}, "
        f"and {pairs['holdout']:,} held out\n"
        f"{counted(tried + counts['merged'], 'candidate')}: {counts['merged']:,} merged, "
        f"{counts['wrong_way']:,} point the wrong way, {counts['not_separating']:,} do not "
        f"separate, {counts['resampled']:,} resampled"
    )
    yield table(
        ["clearest differences", "chosen", "rejected", "chosen higher", "lower"],
        ([d.feature, *d.sides, d.higher, d.lower] for d in mined.statistics[:_MOST_ROWS]),
    )
    yield _rules("stable rules", mined.stable_rules) or _nothing(mined)
    yield _rules("not stable", mined.unstable_rules[:_MOST_ROWS])
    yield table(["your rules that were left out", "why"], mined.own_rules_left_out.items())
    held, greedy = mined.holdout, mined.greedy
    tested = f"{percent(held.accuracy)} ({held.low:.0%} to {held.high:.0%})" if held else "-"
    yield table(
        ["accuracy (a tie is half)", "train", "cross-validated", "held out"],
        [
            ["stable rules", percent(mined.train_accuracy), percent(mined.cv_accuracy), tested],
            ["plain greedy", percent(greedy.train_accuracy), percent(greedy.cv_accuracy), "-"],
        ],
    )
    yield table(
        ["earlier rules", "status", "since version"],
        ([r.text, r.status, r.since] for r in mined.memory[len(mined.stable_rules) :]),
    )
    if cases := mined.bad_cases:
        caught = sum(map(bool, cases.values()))
        yield f"the code-scored rules mark down {caught:,} of {counted(len(cases), 'bad case')}"
        for result, words in (([], "find no fault in"), (None, "need fields that these lack")):
            if names := [name for name, missed in cases.items() if missed == result]:
                yield f"they {words}: {listed(names)}"
    ties = (
        held
        and held.ties
        and (
            f"{percent(held.ties)} of the held-out comparisons are ties; `min_accuracy` counts "
            f"those as wrong, which gives {percent(held.strict_accuracy)}"
        )
    )
    closing = [
        *(f"note: {note}" for note in [ties, *mined.notes] if note),
        spending(mined.usage),
        mined.rubric_file and f"rubric, version {mined.version}: {mined.rubric_file}",
    ]
    yield "\n".join(filter(None, closing))


def _nothing(mined: Mined) -> str:
    why = (
        f"shuffled labels give a rule as good as the best one {percent(mined.p_value)} of the time"
        if mined.p_value > SIGNIFICANCE
        else "the labels are not random, but no one rule is picked often enough"
    )
    return f"No rule is stable, so no rubric is written: {why}."


def _rules(title: str, rules: Sequence[MinedRule]) -> str:
    last = ["weight", "status"] if any(rule.weight for rule in rules) else ["why"]
    return table(
        [title, "frequency", "chosen break it", "rejected", *last],
        (
            [rule.text, *(f"{share:.0%}" for share in _shares(rule))]
            + ([rule.weight, rule.status] if rule.weight else [rule.why_not])
            for rule in rules
        ),
    )


def _shares(rule: MinedRule) -> tuple[float, ...]:
    return rule.frequency, rule.chosen_violation_rate, rule.rejected_violation_rate
