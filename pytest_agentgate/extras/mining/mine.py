"""One run of mining, from pairs to a tested rubric."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pytest_agentgate.common.storage import now
from pytest_agentgate.common.text import counted
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.candidates import Candidate, Floats, Table
from pytest_agentgate.extras.mining.holdout import try_bad_cases, try_rubric, twin_notes
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair, input_key, split
from pytest_agentgate.extras.mining.learning import Learning
from pytest_agentgate.extras.mining.memory import Memory
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.extras.mining.results import Greedy, Mined, MinedRule
from pytest_agentgate.extras.mining.rubric_file import criterion_ids
from pytest_agentgate.extras.mining.stability import SIGNIFICANCE, SelectedRules, Selector
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import dataset_version
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.vocabulary import Layer
from pytest_agentgate.rules.parsing import parse_rule

_MOST_STATISTICS = 40
_MOST_UNSTABLE = 10
# With fewer inputs than this, even a perfect rule comes up too often by chance.
_ENOUGH_INPUTS = math.ceil(-math.log2(SIGNIFICANCE))


class Mining:
    def __init__(
        self,
        pairs: Sequence[LabelledPair],
        engine: Engine,
        options: Options,
        memory: Memory,
        own_rules: Sequence[Candidate] = (),
        bad_cases: Sequence[Case] = (),
    ) -> None:
        self._engine, self._options = engine, options
        self.memory, self._bad_cases = memory, bad_cases
        self._data = dataset_version(pair.case for pair in pairs)
        seed = engine.settings.seed
        self.train, self.held = split(pairs, options.holdout, seed, memory.trained_on)
        # A bad case is often the rejected side of a pair.
        hidden = {input_key(pair.input) for pair in self.held}
        usable = [case for case in bad_cases if input_key(case.input) not in hidden]
        given = [*own_rules, *memory.candidates()]
        self._learning = Learning(self.train, given, usable, options, seed)

    def estimate(self) -> Usage:
        return self._learning.estimate(len(self.held), self._engine.settings)

    def run(self, name: str, model: Model | None) -> Mined:
        """Afterwards, `memory` holds what this run adds. Nothing is written."""
        table = self._learning.table(model)
        mined, stable = self._selected(table)
        groups = (pair.group for pair in self.train)
        self.memory = self.memory.after(stable, self._data, groups, judged=model is not None)
        mined.memory = self.memory.rules
        for rule, remembered in zip(mined.stable_rules, mined.memory, strict=False):
            rule.status = remembered.status
        if stable:
            rubric = _rubric(name, mined)
            judge = model.client if model else None
            mined.holdout, notes = try_rubric(rubric, self.held, self._engine, judge)
            mined.holdout_accuracy = mined.holdout.accuracy
            mined.notes += notes + twin_notes(self.train, self.held)
            mined.bad_cases = try_bad_cases(rubric, self._bad_cases)
            mined.rubric = rubric | {"provenance": self._provenance(mined, rubric, model)}
        mined.usage = self._engine.meter.total
        return mined

    def _selected(self, table: Table) -> tuple[Mined, list[Candidate]]:
        learning, everything = self._learning, np.ones(len(self.train), bool)
        names, groups = np.unique([pair.group for pair in self.train], return_inverse=True)
        seed = self._engine.settings.seed
        selector = Selector(table, groups, learning.unseen, self._options, seed)
        found, greedy = selector.select(everything), selector.greedy(everything)
        folds = selector.cross_validated(selector.stable)
        rules = {row: self._rule(table, row, found) for row in found.frequency}
        for row, weight in zip(*found.stable, strict=True):
            rules[row].weight = weight
        unstable = [rule for rule in rules.values() if rule.weight is None]
        for rule in unstable:
            seldom = rule.frequency < self._options.min_frequency
            rule.why_not = "picked too seldom" if seldom else "no better than chance"
        if len(names) < 2 * _ENOUGH_INPUTS and not found.stable.rows:
            learning.notes.append(
                f"{counted(len(names), 'training input')} can hardly tell a rule from chance; "
                "add pairs on other inputs"
            )
        learning.notes += _gate_notes(table, found)
        mined = Mined(
            version=self.memory.version + 1,
            stable_rules=[rules[row] for row in found.stable.rows],
            train_accuracy=_mean(found.stable.credit(table)),
            cv_accuracy=_mean(*folds),
            # Until there is a rubric, every held-out pair is a tie.
            holdout_accuracy=0.5,
            fold_accuracies=[_mean(fold) for fold in folds],
            p_value=round(found.p_value, 4),
            greedy=Greedy(
                [table.candidates[row].text for row in greedy.rows],
                _mean(greedy.credit(table)),
                _mean(*selector.cross_validated(selector.greedy)),
            ),
            unstable_rules=sorted(unstable, key=lambda rule: -rule.frequency)[:_MOST_UNSTABLE],
            own_rules_left_out=_left_out(table, found),
            candidates={
                **learning.counts,
                "wrong_way": int(found.wrong_way.sum()),
                "not_separating": int(found.flat.sum()),
                "resampled": int((~found.wrong_way & ~found.flat).sum()),
            },
            pairs={
                "train": len(self.train),
                "train_inputs": len(names),
                "holdout": len(self.held),
            },
            statistics=learning.statistics[:_MOST_STATISTICS],
            notes=learning.notes,
        )
        return mined, [table.candidates[row] for row in found.stable.rows]

    def _rule(self, table: Table, row: int, found: SelectedRules) -> MinedRule:
        candidate, lead = table.candidates[row], table.lead[row]
        frequency, exact = found.frequency[row]
        return MinedRule(
            text=candidate.text,
            frequency=round(frequency, 4),
            exact_frequency=round(exact, 4),
            chosen_violation_rate=_mean(table.good[row]),
            rejected_violation_rate=_mean(table.bad[row]),
            wins=int((lead > 0).sum()),
            losses=int((lead < 0).sum()),
            source=candidate.source,
            rule=candidate.rule,
            layer=candidate.layer or _usual_layer(candidate),
            merged=candidate.merged,
            position_consistency=self._learning.consistency.get(candidate.text),
        )

    def _provenance(
        self, mined: Mined, rubric: dict[str, Any], model: Model | None
    ) -> dict[str, Any]:
        assert mined.holdout
        ids = (criterion["id"] for criterion in rubric["criteria"])
        return {
            "method": "mined",
            "created": now(),
            "sources": sorted({Path(pair.case.file).name for pair in self.train if pair.case.file}),
            "dataset_version": self._data,
            "model": model.client.judge.model if model else None,
            "seed": self._engine.settings.seed,
            "pairs": mined.pairs,
            "folds": len(mined.fold_accuracies),
            "resamples": self._options.resamples,
            "p_value": mined.p_value,
            "train_accuracy": mined.train_accuracy,
            "cv_accuracy": mined.cv_accuracy,
            "holdout_accuracy": mined.holdout_accuracy,
            "holdout_interval": [mined.holdout.low, mined.holdout.high],
            "frequencies": {i: r.frequency for i, r in zip(ids, mined.stable_rules, strict=True)},
        }


def _mean(*parts: Floats) -> float:
    return round(float(np.concatenate(parts).mean(dtype=float)), 4)


def _gate_notes(table: Table, found: SelectedRules) -> list[str]:
    """Rules that rank pairs well may still ask for more than any one good answer can give."""
    rows, weights = found.stable
    if not rows:
        return []
    scores = 1 - np.average(table.good[rows].astype(float), axis=0, weights=weights)
    failing = float((scores < RubricSpec(source=None).min_score).mean())
    if failing < 0.5:
        return []
    return [
        f"as a gate, the rubric would fail {failing:.0%} of the chosen sides, whose median score "
        f"is {np.median(scores):.2f}; use it with `pairwise`, or lower `min_score`"
    ]


def _usual_layer(candidate: Candidate) -> Layer:
    return "reasoning" if candidate.rule is None else parse_rule(candidate.rule, Path(), {}).layer


def _rubric(name: str, mined: Mined) -> dict[str, Any]:
    rules = mined.stable_rules
    criteria = [
        {"id": key, "description": rule.text, "weight": rule.weight}
        | {k: v for k, v in (("layer", rule.layer), ("rule", rule.rule)) if v is not None}
        for key, rule in zip(criterion_ids(rule.text for rule in rules), rules, strict=True)
    ]
    # No comparison showed the judge a reference answer.
    return {"name": name, "version": mined.version, "reference": "none", "criteria": criteria}


def _left_out(table: Table, found: SelectedRules) -> dict[str, str]:
    reasons = {}
    for row, candidate in enumerate(table.candidates):
        if candidate.source == "user" and row not in found.stable.rows:
            verdict = "does not separate" if found.flat[row] else "is not stable"
            reasons[candidate.text] = (
                f"{'points the wrong way' if found.wrong_way[row] else verdict}: broken by "
                f"{_mean(table.good[row]):.0%} of chosen, {_mean(table.bad[row]):.0%} of rejected"
            )
    return reasons
