"""Steps 1 to 5: from the training pairs to the table. It is never handed a held-out pair."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pytest_agentgate.common.errors import CallError, StopRun, UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.mining import merging
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.candidates import Candidate, Checked, Table
from pytest_agentgate.extras.mining.chinese import is_chinese
from pytest_agentgate.extras.mining.coded import applied, coded_candidates
from pytest_agentgate.extras.mining.comparison import compare, comparison_questions
from pytest_agentgate.extras.mining.differences import differences
from pytest_agentgate.extras.mining.features import MOST_FIELDS, Features
from pytest_agentgate.extras.mining.field_rules import WHOLE_WORD
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.extras.mining.placeholders import without_echoes
from pytest_agentgate.extras.mining.proposals import examples, proposal_questions
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.usage import Usage

# For the estimate: a rule that is not yet written, and the tokens of one and of a verdict on one.
_TYPICAL_RULE = Candidate("word " * 20, "model")
_RULE_TOKENS = 35
_VERDICT_TOKENS = 8


class Learning:
    """`given` are the user's rules and the remembered ones."""

    def __init__(
        self,
        pairs: Sequence[LabelledPair],
        given: Sequence[Candidate],
        bad_cases: Sequence[Case],
        options: Options,
        seed: int,
    ) -> None:
        self._pairs, self._given, self._options = pairs, given, options
        self._features = Features(pairs)
        self.statistics = differences(self._features)
        self._shown = examples(pairs, options, seed)
        own = [candidate for candidate in given if candidate.source == "user"]
        self._questions = proposal_questions(self._shown, bad_cases, own, self.statistics, options)
        self._written = [candidate for candidate in given if candidate.rule is None]
        self.unseen = np.ones(len(pairs), bool)
        self.counts: Counter[str] = Counter()
        self.consistency: dict[str, float] = {}
        self.notes: list[str] = []

    def estimate(self, held_out: int, settings: Settings) -> Usage:
        """As if the cache were empty, and no two proposals were the same."""
        options, meter, total = self._options, Meter(settings), Usage()

        def add(calls: int, sent: float, received: int) -> None:
            total.calls += calls
            total.add(meter.priced(settings.judge_model or "", round(sent), received))

        rules = self._written + [_TYPICAL_RULE] * (options.samples * options.per_sample)
        for question in self._questions:
            add(1, question.tokens, options.per_sample * _RULE_TOKENS)
        if options.samples:
            add(1, merging.twins_question(rules).tokens, 2 * len(rules))
        if rules:
            size = options.rules_per_call
            first = comparison_questions(rules[:size], self._pairs, size)
            each = np.mean([question.tokens for question in first])
            calls = 2 * len(self._pairs) * math.ceil(len(rules) / size) + 2 * held_out
            verdicts = 2 * (len(self._pairs) * len(rules) + held_out * options.max_rules)
            add(calls, float(calls * each), verdicts * _VERDICT_TOKENS)
        return total

    def table(self, model: Model | None) -> Table:
        features = self._features
        checks = [*self._given_checks(), *coded_candidates(features)]
        self.counts.update(checked.candidate.source for checked in checks)
        table = Table.of(checks, len(self._pairs))
        if model and (written := self._proposed(model)):
            compared = compare(model, written, self._pairs, self._options.rules_per_call)
            table += compared.table
            self.consistency = compared.consistency
            self._note_failures(compared.failures, "comparing", "those pairs count as ties")
        elif self._written and not model:
            untried = counted(len(self._written), "rule")
            self.notes.append(f"not tried without the model: {untried} written in words")
        if not model and is_chinese(features):
            self.notes.append("Chinese wording was not examined: only the model can read it")
        if features.left_out:
            self.notes.append(
                f"only the {MOST_FIELDS} most common fields were looked at, not "
                f"{features.left_out:,} more; name rules on those with --rules"
            )
        if features.placeholders:
            self.notes.append(
                f"made no rule on {listed(list(features.placeholders))}: one bucket always has the "
                "same placeholder there, so a rule would only tell the buckets apart"
            )
        table = without_echoes(table, features.placeholders)
        table = merging.by_behaviour(table)
        self.counts["merged"] = self.counts.total() - len(table.candidates)
        return table

    def _given_checks(self) -> list[Checked]:
        checks = []
        for candidate in (each for each in self._given if each.rule is not None):
            # An older memory may hold any two Chinese characters as a word.
            if candidate.keyword and not WHOLE_WORD.fullmatch(candidate.keyword):
                continue
            try:
                checks.append(applied(candidate, self._features))
            except (UsageError, KeyError, ValueError) as error:
                problem = f"the rule {candidate.text!r} does not fit these pairs: {error.args[0]}"
                if candidate.source == "user":
                    raise UsageError(problem) from None
                self.notes.append(problem)
        return checks

    def _proposed(self, model: Model) -> list[Candidate]:
        """Steps 2 and 3: all the candidates that the judge must apply."""
        answers = model.ask("proposing", self._questions, len(self._questions))
        failures = [answer for answer in answers if isinstance(answer, CallError)]
        if failures and len(failures) == len(answers):
            raise StopRun(f"the model proposed no rule: {failures[0]}")
        self._note_failures(failures, "proposing", "mining went on with the other samples")
        proposed = [rule for rules in answers if isinstance(rules, list) for rule in rules]
        shown = {pair.group for pair in self._shown}
        self.unseen = np.array([pair.group not in shown for pair in self._pairs])
        self.counts.update(candidate.source for candidate in self._written + proposed)
        written = merging.by_words(self._written + proposed)
        if not proposed or len(written) < 2:
            return written
        (groups,) = model.ask("merging", [merging.twins_question(written)], 1)
        if isinstance(groups, CallError):
            self._note_failures([groups], "merging", "rules were merged by behaviour")
            return written
        return merging.by_meaning(written, groups, self._options.samples)

    def _note_failures(self, failures: Sequence[CallError], what: str, effect: str) -> None:
        if failures:
            count = counted(len(failures), "call")
            self.notes.append(f"{count} failed while {what}, so {effect}: {failures[0]}")
