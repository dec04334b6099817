"""Which cases a change can affect. Whatever is not known to be safe to leave out, runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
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

# No pattern applies to it, or a change could declare itself harmless.
_SETTINGS_FILE = "pyproject.toml"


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
    # The files that changed, from the project's folder and as absolute paths.
    paths: set[str] = field(default_factory=set)

    def affected(self, entries: Sequence[tuple[Suite, Case]]) -> list[bool]:
        """A prompt's tag that no case has is a mistake, so it leaves none of them out."""
        known = all(any(has_tag(case, [tag]) for _, case in entries) for tag in self.prompt_tags)
        scope = self if known else replace(self, prompt_tags=[])
        return [scope.affects(suite, case) for suite, case in entries]

    def affects(self, suite: Suite, case: Case) -> bool:
        if self.everything or case.kind in NEVER_TOLERATED:
            return True
        if suite.name.partition("::")[0] in self.paths or case.file in self.paths:
            return True
        judged = suite.rubrics or suite.needs_judge or suite.grader.has_judge_function
        if "judge" in self.kinds and judged:
            return True
        if suite.mode.measures_judge:
            return False
        if "prompt" in self.kinds and (not self.prompt_tags or has_tag(case, self.prompt_tags)):
            return True
        # Any answer may rest on a tool or on data, whatever its rules look at.
        return "tool" in self.kinds or "data" in self.kinds


def has_tag(case: Case, tags: Iterable[str]) -> bool:
    """A case's kind counts as one of its tags."""
    own, wanted = (
        {t.casefold().replace("-", "_") for t in x} for x in ((*case.tags, case.kind), tags)
    )
    return not own.isdisjoint(wanted)


def scope_of(settings: Settings) -> Scope | None:
    if not (settings.change or settings.changed_since):
        return None
    patterns = ChangePatterns.parse(settings.changes, "[tool.agentgate.changes]")
    kinds = set(settings.change)
    prompts = set(patterns.prompt) if "prompt" in kinds else set()
    unmatched = []
    changed = _changed(settings)
    for path in changed:
        own = {kind for kind in get_args(ChangeKind) if _matching(path, getattr(patterns, kind))}
        kinds |= own
        prompts.update(_matching(path, patterns.prompt))
        if not own and not _matching(path, patterns.ignore):
            unmatched.append(path)
    if _SETTINGS_FILE in changed:
        reason = f"everything ran, since {_SETTINGS_FILE}, which holds the patterns, changed"
        return Scope(sorted(kinds), reason, everything=True)
    if unmatched:
        reason = f"everything ran, since no pattern matches {listed(unmatched, 3)}"
        return Scope(sorted(kinds), reason, everything=True)
    tags = [patterns.prompt[pattern] for pattern in prompts]
    return Scope(
        sorted(kinds),
        f"scoped to a change of: {', '.join(sorted(kinds)) or 'nothing that affects the agent'}",
        everything="model" in kinds,
        prompt_tags=sorted({tag for own in tags for tag in own}) if all(tags) else [],
        paths={*changed, *(str(settings.root / path) for path in changed)},
    )


def _changed(settings: Settings) -> list[str]:
    """Less what an earlier run left behind."""
    ref, root = settings.changed_since, settings.root
    try:
        paths = changed_files(root, ref) if ref else []
    except UsageError as error:
        raise UsageError(f"changed_since: {error}; fetch that ref with its history") from None
    written = [folder for folder in (settings.out, settings.reuse) if folder and folder != root]
    return [
        path
        for path in paths
        if "__pycache__/" not in path and not any(map((root / path).is_relative_to, written))
    ]


def _matching(path: str, patterns: Iterable[str]) -> list[str]:
    """`*` crosses folders, and `**/` may stand for no folder at all."""
    return [p for p in patterns if fnmatchcase(path, p) or fnmatchcase(path, p.replace("**/", ""))]
