"""Which cases a change can affect. Whatever is not known to be safe to leave out, runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.git import changed_files
from pytest_agentgate.common.settings import ChangeKind, Settings
from pytest_agentgate.common.text import listed
from pytest_agentgate.common.validation import OneOrMany, Spec
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.suite.suite import Suite

_TOOL_LAYERS = {"tools", "context"}
_TOOL_TAGS = ("tools", "execution", "permission", "freshness")


def _with_tags(patterns: object) -> object:
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return {pattern: [] for pattern in patterns} if isinstance(patterns, list) else patterns


class ChangePatterns(Spec):
    """`[tool.agentgate.changes]`: the paths of each kind of change."""

    # Each pattern with the tags of the cases that it affects; with none, it affects all.
    prompt: Annotated[dict[str, OneOrMany[str]], BeforeValidator(_with_tags)] = Field(
        default_factory=dict
    )
    model: OneOrMany[str] = Field(default_factory=list)
    judge: OneOrMany[str] = Field(default_factory=list)
    tool: OneOrMany[str] = Field(default_factory=list)
    data: OneOrMany[str] = Field(default_factory=list)
    ignore: OneOrMany[str] = Field(default_factory=list)


@dataclass(slots=True)
class Scope:
    kinds: list[ChangeKind]
    reason: str
    everything: bool = False
    # Empty where a changed prompt affects every case.
    prompt_tags: list[str] = field(default_factory=list)

    def affects(self, suite: Suite, case: Case) -> bool:
        if self.everything or case.kind in NEVER_TOLERATED:
            return True
        if "judge" in self.kinds and (suite.rubrics or suite.grader.has_judge_function):
            return True
        if suite.mode.measures_judge:
            return False
        if "prompt" in self.kinds and (not self.prompt_tags or has_tag(case, self.prompt_tags)):
            return True
        return bool({"tool", "data"}.intersection(self.kinds)) and (
            has_tag(case, _TOOL_TAGS) or not _TOOL_LAYERS.isdisjoint(_layers(suite))
        )


def has_tag(case: Case, tags: Iterable[str]) -> bool:
    """A case's kind counts as one of its tags."""
    own, wanted = (
        {t.casefold().replace("-", "_") for t in x} for x in ((*case.tags, case.kind), tags)
    )
    return not own.isdisjoint(wanted)


def _layers(suite: Suite) -> set[str | None]:
    layers: set[str | None] = {rule.layer for rule in suite.rules}
    for loaded in suite.rubrics:
        layers |= {rule.layer for rule in loaded.rules.values()}
        layers |= {criterion.layer for criterion in loaded.rubric.criteria}
    return layers


def scope_of(settings: Settings) -> Scope | None:
    if not (settings.change or settings.changed_since):
        return None
    patterns = ChangePatterns.parse(settings.changes, "[tool.agentgate.changes]")
    kinds = set(settings.change)
    prompts = set(patterns.prompt) if "prompt" in kinds else set()
    unmatched = []
    for path in _changed(settings):
        own = {kind for kind in get_args(ChangeKind) if _matching(path, getattr(patterns, kind))}
        kinds |= own
        prompts.update(_matching(path, patterns.prompt))
        if not own and not _matching(path, patterns.ignore):
            unmatched.append(path)
    if unmatched:
        reason = f"everything ran, since no pattern matches {listed(unmatched, 3)}"
        return Scope(sorted(kinds), reason, everything=True)
    tags = [patterns.prompt[pattern] for pattern in prompts]
    return Scope(
        sorted(kinds),
        f"scoped to a change of: {', '.join(sorted(kinds)) or 'nothing that affects the agent'}",
        everything="model" in kinds,
        prompt_tags=sorted({tag for own in tags for tag in own}) if all(tags) else [],
    )


def _changed(settings: Settings) -> list[str]:
    """Less what an earlier run left behind."""
    ref, root = settings.changed_since, settings.root
    try:
        paths = changed_files(root, ref) if ref else []
    except UsageError as error:
        raise UsageError(f"changed_since: {error}; fetch that ref with its history") from None
    return [p for p in paths if "__pycache__/" not in p and (root / p).parent != settings.out]


def _matching(path: str, patterns: Iterable[str]) -> list[str]:
    """`*` crosses folders, and `**/` may stand for no folder at all."""
    return [p for p in patterns if fnmatchcase(path, p) or fnmatchcase(path, p.replace("**/", ""))]
