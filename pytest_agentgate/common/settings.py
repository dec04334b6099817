"""Settings: a flag beats `AGENTGATE_*`, which beats `[tool.agentgate]`."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.common.validation import (
    Amount,
    Count,
    OneOrMany,
    Positive,
    Share,
    Spec,
    Whole,
)

PREFIX = "AGENTGATE_"
# Read from the environment alone, so that no settings file invites a key.
JUDGE_KEY = f"{PREFIX}JUDGE_API_KEY"
WORK_FOLDER = Path(".agentgate")


def _words(value: Any) -> Any:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list):
        return value
    return [word.strip() for text in texts for word in str(text).split(",") if word.strip()]


Words = Annotated[list[str], BeforeValidator(_words)]
ChangeKind = Literal["prompt", "model", "judge", "tool", "data"]
Table = Annotated[dict[str, Any], BeforeValidator(structured)]


class Price(Spec):
    """Money per million tokens."""

    input: Amount
    output: Amount


class QualificationBar(Spec):
    min_labels: Count = 50
    min_labels_per_side: Count = 20
    # The most that the 95% interval of each rate may reach.
    max_false_pass_rate: Share = 0.3
    max_false_block_rate: Share = 0.3
    min_accuracy: Share = 0.8
    min_position_consistency: Share = 0.8


class Settings(Spec):
    # The project's folder. Stored paths are relative to it.
    root: Path = Path()
    out: Path | None = None
    report: Annotated[list[Literal["html", "markdown", "csv"]], BeforeValidator(_words)] = Field(
        default_factory=list
    )

    concurrency: Count = 16
    agent_concurrency: Count | None = None
    judge_concurrency: Count | None = None
    agent_timeout: Positive = 300
    # A tool result in which one of these is found is a failure.
    tool_failures: OneOrMany[re.Pattern[str]] = Field(default_factory=list)
    # Per-test fixtures that change nothing an agent could see, and so let cases overlap.
    inert_fixtures: Words = Field(default_factory=list)

    # `module:attribute` of a judge object, in place of a model's name.
    judge: str | None = None
    judge_model: str | None = None
    judge_base_url: str | None = None
    judge_timeout: Positive = 120
    judge_temperature: Amount = 0
    judge_max_tokens: Count | None = None
    judge_headers: Table = Field(default_factory=dict, repr=False)
    judge_extra_body: Table = Field(default_factory=dict, repr=False)

    repeat: Count | None = None
    tag: Words = Field(default_factory=list)
    exclude_tag: Words = Field(default_factory=list)
    shard: tuple[int, int] | None = None
    seed: int = 0
    # Modules with hooks, beside those that pytest would load.
    plugins: Words = Field(default_factory=list)

    agent_version: str | None = None
    prompt_version: str | None = None
    model: str | None = None

    baseline: Path | None = None
    save_baseline: Path | None = None
    pool_baseline: bool = False
    max_drop: Share | None = None
    early_stop: bool = False
    no_confirm: bool = False
    confirm_budget: Amount | None = None
    accepted: Path = Path("accepted.yaml")
    may_skip: Words = Field(default_factory=list)

    no_cache: bool = False
    cache_dir: Path = WORK_FOLDER / "cache"
    cache_max_mb: Positive = 200
    record: Path | None = None
    replay: Path | None = None
    regrade: Path | None = None
    reuse: Path | None = None
    offline: bool = False
    reuse_days: Positive = 30
    reuse_max_mb: Positive = 200
    # Text that may differ between two requests that count as the same.
    volatile: OneOrMany[re.Pattern[str]] = Field(default_factory=list)
    resume: bool = False

    max_calls: Whole | None = None
    max_tokens: Whole | None = None
    max_cost: Amount | None = None
    prices: Annotated[dict[str, Price], BeforeValidator(structured)] = Field(default_factory=dict)

    qualify: bool = False
    qualifications: Path = Path("qualifications")
    qualification_bar: Annotated[QualificationBar, BeforeValidator(structured)] = Field(
        default_factory=QualificationBar
    )
    require_qualified: bool = False
    labels: Path = Path("gate-labels.jsonl")
    golden: Path | None = None
    review: Path | None = None
    review_sample: Whole = 20

    strength: bool = False
    # The most judge calls that one suite's damaged runs may take.
    strength_budget: Whole = 200
    # The tools that change nothing. Without it, their names decide.
    read_only_tools: Words = Field(default_factory=list)

    stage: Literal["merge", "release"] = "merge"
    change: Annotated[list[ChangeKind], BeforeValidator(_words)] = Field(default_factory=list)
    changed_since: str | None = None
    # Tables that the features which read them validate.
    changes: Table = Field(default_factory=dict)
    owners: Table = Field(default_factory=dict)
    release: Table = Field(default_factory=dict)

    @field_validator("shard", mode="before")
    @classmethod
    def _shard(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        index, _, count = value.partition("/")
        if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
            raise ValueError("write it as I/N with I from 1 to N, such as 2/3")
        return int(index), int(count)

    @field_validator("golden", "review")
    @classmethod
    def _writable_rows(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        if path and path.suffix.lower() not in (".jsonl", ".yaml", ".yml"):
            sheet = "; for a spreadsheet, run `agentgate labels sheet FILE.csv` after the run"
            raise ValueError(
                "name a .yaml or .jsonl file" + (sheet if info.field_name == "review" else "")
            )
        return path

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        needs = {
            "early_stop": "baseline",
            "pool_baseline": "save_baseline",
            "offline": "reuse",
        }
        for setting, needed in needs.items():
            if getattr(self, setting) and not getattr(self, needed):
                raise ValueError(f"`{setting}` needs `{needed}`; set that too")
        for one, other in [("replay", "regrade"), ("early_stop", "shard")]:
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"`{one}` and `{other}` exclude each other; drop one")
        if self.offline and self.stage == "release":
            raise ValueError("a release reuses no reply, so it cannot be `offline`; drop that")
        return self

    @property
    def runs_folder(self) -> Path:
        return self.root / WORK_FOLDER / "runs"

    @property
    def played_back(self) -> Path | None:
        """The recording that stands in for the agent."""
        return self.replay or self.regrade


def load_settings(root: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Paths in flags and the environment start at the current folder, others at `root`."""
    root = root or project_root(Path.cwd())
    given = _from_environment() | {k: v for k, v in (flags or {}).items() if v is not None}
    settings = Settings.parse(
        {**from_file(root / "pyproject.toml"), **given, "root": root},
        "settings (flags, AGENTGATE_* or [tool.agentgate])",
    )
    for name, value in settings:
        if isinstance(value, Path):
            setattr(settings, name, (Path.cwd() if name in given else root) / value)
    return settings


def project_root(start: Path) -> Path:
    """The nearest folder that pytest would take for its root."""
    for folder in (start, *start.parents):
        if any((folder / name).is_file() for name in ("pyproject.toml", "pytest.ini")):
            return folder
    return start


def from_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("agentgate", {})
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _from_environment() -> dict[str, Any]:
    known = {PREFIX + name.upper(): name for name in Settings.model_fields if name != "root"}
    found = {}
    for variable, value in os.environ.items():
        if variable in known:
            # CI systems set a missing secret or input to the empty text.
            if value:
                found[known[variable]] = value
        elif variable.startswith(PREFIX) and variable != JUDGE_KEY:
            endings = [name.removeprefix(PREFIX) for name in (*known, JUDGE_KEY)]
            if close := get_close_matches(variable.removeprefix(PREFIX), endings, 1, cutoff=0.8):
                raise UsageError(f"{variable} is not a setting; did you mean {PREFIX}{close[0]}?")
    return found
