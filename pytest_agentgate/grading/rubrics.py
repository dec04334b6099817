"""Loads a rubric, with its rules, guidance and prompts."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_agentgate import judge
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.normalize import is_unspaced
from pytest_agentgate.common.validation import Count, Share, Spec
from pytest_agentgate.inputs.files import read_document, read_text
from pytest_agentgate.judge.prompts import PairPrompt, ScoringPrompt
from pytest_agentgate.model.plan import CriterionInfo, RubricInfo
from pytest_agentgate.model.rubric import Rubric
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.parsing import RuleMakers, parse_rule

READY_RUBRICS = Path(judge.__file__).parent / "rubrics"


class RubricSpec(Spec):
    """A path, the name of a ready rubric, a dict or a `Rubric`; and overrides of its options."""

    source: Any
    min_score: Share = 0.7
    samples: Count | None = None
    min_evidence_coverage: Share | None = None


@dataclass(frozen=True)
class LoadedRubric:
    rubric: Rubric
    min_score: float
    # The rule of each code-scored criterion, by id.
    rules: dict[str, Rule]

    @cached_property
    def needs_judge(self) -> bool:
        return bool(self.rubric.judged)

    @cached_property
    def scoring_prompt(self) -> ScoringPrompt:
        return ScoringPrompt(self.rubric)

    @cached_property
    def pair_prompt(self) -> PairPrompt:
        return PairPrompt(self.rubric)

    def info(self, *, for_pairs: bool) -> RubricInfo:
        rubric = self.rubric
        prompt = self.pair_prompt if for_pairs else self.scoring_prompt
        grading = [
            (c.id, c.weight, c.critical, c.evidence, sorted(c.bands.items()), c.description)
            for c in rubric.criteria
        ]
        fingerprint = digest(
            rubric.version,
            grading,
            {name: rule.fingerprint for name, rule in self.rules.items()},
            self.needs_judge and prompt.instructions,
            (rubric.reference, rubric.samples, rubric.min_evidence_coverage),
        )
        return RubricInfo(
            rubric.name,
            rubric.version,
            fingerprint,
            None if for_pairs else self.min_score,
            "model" if self.needs_judge else None,
            rubric.samples,
            rubric.provenance,
            []
            if for_pairs
            else [CriterionInfo(c.id, c.description, c.bands) for c in rubric.judged],
        )


def load_rubric(spec: RubricSpec, base: Path, rule_makers: RuleMakers) -> LoadedRubric:
    source, where = spec.source, "rubric"
    if isinstance(source, str | PathLike):
        path = _find(str(source), base)
        base, where, source = path.parent, str(path), read_document(path)
        source = {"name": path.stem, **source} if isinstance(source, dict) else source
    rubric = Rubric.parse(source, where)
    changes: dict[str, Any] = spec.model_dump(
        include={"samples", "min_evidence_coverage"}, exclude_none=True
    )
    if rubric.guidance_file:
        changes["guidance"] = f"{rubric.guidance}\n{read_text(base / rubric.guidance_file)}".strip()
    rules = {}
    for criterion in rubric.criteria:
        if criterion.rule is not None:
            try:
                rule = parse_rule(criterion.rule, base, rule_makers)
                if (rubric.provenance or {}).get("method") == "mined":
                    _refuse_fragment(criterion.rule)
            except UsageError as error:
                raise UsageError(f"{where}: criterion {criterion.id!r}: {error}") from None
            rules[criterion.id] = rule.labelled(None, criterion.layer, criterion.dimension)
    return LoadedRubric(rubric.model_copy(update=changes), spec.min_score, rules)


def _refuse_fragment(rule: Any) -> None:
    """A keyword that was mined from Chinese text is any two neighbouring characters."""
    for arguments in rule.values() if isinstance(rule, dict) else ():
        if isinstance(arguments, dict) and arguments.get("whole_word"):
            text = str(arguments.get("text", ""))
            if is_unspaced(text):
                raise UsageError(
                    f"{text!r} was mined as a word, but may be a fragment of one; run "
                    "`agentgate mine` again, or delete `whole_word` if it is what you mean"
                )


def _find(source: str, base: Path) -> Path:
    if (base / source).is_file():
        return base / source
    ready = {path.stem: path for path in READY_RUBRICS.glob("*.yaml")}
    name = source.lower().replace("-", "_").replace(" ", "_")
    if name in ready:
        return ready[name]
    if Path(source).suffix:
        raise UsageError(f"there is no rubric at {base / source}; paths start at the test file")
    raise UsageError(f"{source!r} is not a file or a ready rubric; {suggestion(name, ready)}")
