"""The manual's examples run, its links lead somewhere, and it names everything."""

import re
from pathlib import Path

import pytest

from pytest_agentgate import rules
from pytest_agentgate.cli.main import COMMANDS
from pytest_agentgate.common.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
}
EXAMPLES = [
    pytest.param(code, id=f"{name}-{number}")
    for name, text in PAGES.items()
    for number, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", text))
    if "import pytest" in code and "def test_" in code
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_whole_example_passes(project, endpoint, code):
    project.write("test_example.py", code)
    assert project.gate().decision == "pass"


def test_links_lead_to_files():
    links = [
        (ROOT / name).parent / target
        for name, text in PAGES.items()
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    ]
    assert [link for link in links if not link.exists()] == []


def test_every_setting_rule_and_command_is_in_the_manual():
    settings = [
        name for name in Settings.model_fields if f"`{name}`" not in PAGES["docs/settings.md"]
    ]
    built_in = [name for name in rules.__all__ if f"`{name}(" not in PAGES["docs/rules.md"]]
    commands = [name for name in COMMANDS if f"agentgate {name}" not in "".join(PAGES.values())]
    assert (settings, built_in, commands) == (["root"], [], [])
