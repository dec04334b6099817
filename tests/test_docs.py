"""The manual's examples run, its links lead somewhere, and it names everything."""

import re
import tomllib
from pathlib import Path

import pytest

from pytest_agentgate import rules
from pytest_agentgate.cli.main import COMMANDS
from pytest_agentgate.common.options import OPTIONS
from pytest_agentgate.common.settings import QualificationBar, Settings

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
}
EXAMPLES = [
    pytest.param(code, id=f"{name}-{number}")
    for name, text in PAGES.items()
    for number, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", text))
    # The tutorial's files need each other, and have a test of their own.
    if "import pytest" in code and "def test_" in code and name != "docs/tutorial.md"
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_whole_example_passes(project, endpoint, code):
    project.write("test_example.py", code)
    assert project.gate().decision == "pass"


def prose(text):
    return re.sub(r"(?s)```.*?```", "", text)


def anchors(text):
    """What GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(text)):
            path = (ROOT / name).parent / target if target else ROOT / name
            if not path.exists() or (anchor and anchor not in anchors(path.read_text("utf-8"))):
                broken.append(f"{name}: {target}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"({name})" not in PAGES["README.md"]] == ["README.md"]


def test_every_rule_and_command_is_in_the_manual():
    built_in = [name for name in rules.__all__ if f"`{name}(" not in PAGES["docs/rules.md"]]
    commands = [name for name in COMMANDS if f"agentgate {name}" not in "".join(PAGES.values())]
    assert (built_in, commands) == ([], [])


def type_in_words(schema):
    """The manual's name for the type that a JSON Schema describes."""
    schema = schema.get("anyOf", [schema])[0]
    items = schema.get("items", {})
    if choices := schema.get("enum") or items.get("enum"):
        return f"{'list' if items else 'one'} of " + ", ".join(f"`{each}`" for each in choices)
    if "prefixItems" in schema:
        return "`I/N`"
    if items.get("format") == "regex":
        return "patterns"
    kind = schema.get("format") or schema.get("type", "object")
    return {"array": "list", "object": "table", "string": "text"}.get(kind, kind)


def default_in_words(value):
    if isinstance(value, QualificationBar):
        return "[its own](judge-quality.md#qualification)"
    return "none" if value in (None, [], {}) else f"`{str(value).lower()}`"


def test_the_reference_has_each_settings_type_default_and_flag():
    schemas = Settings.model_json_schema()["properties"]
    actual = [
        (
            name,
            type_in_words(schemas[name]),
            default_in_words(value),
            "yes" if name in OPTIONS else "no",
        )
        for name, value in Settings()
        if name != "root"
    ]
    row = r"(?m)^\| `(\w+)` \| (.+?) \| (.+?) \| (yes|no) \| .+ \|$"
    assert sorted(re.findall(row, PAGES["docs/settings.md"])) == sorted(actual)


def test_the_bar_for_qualification_is_shown_with_its_defaults():
    table = r"(?s)\[tool.agentgate.qualification_bar\](.*?)```"
    shown = re.search(table, PAGES["docs/judge-quality.md"])[1]
    assert tomllib.loads(shown) == QualificationBar().model_dump()
