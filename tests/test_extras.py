"""What the core and each extra need, and what a command says without its extra."""

import ast
import json
import re
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from pytest_agentgate.cli.main import COMMANDS, EXTRA_OF, main
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.extras import LIBRARIES, import_extra, install_line

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "pytest_agentgate"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w.-]+", text)[0].lower().replace("_", "-") for text in requirements}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_each_import_is_declared():
    providers = packages_distributions()
    for libraries in LIBRARIES.values():
        providers |= {module.partition(".")[0]: [name] for name, module in libraries.items()}
    for path in PACKAGE.rglob("*.py"):
        folder, *rest = path.relative_to(PACKAGE).parts
        declared = names(PROJECT["dependencies"])
        if folder == "extras":
            declared |= set(LIBRARIES.get(rest[0], ()))
        for module in set(imported_by(path)) - sys.stdlib_module_names - {PACKAGE.name}:
            found = names(providers.get(module, ())) & declared
            assert found, f"{path} imports {module}, which pyproject.toml does not declare for it"


@pytest.mark.parametrize("extra", LIBRARIES)
def test_an_extra_is_checked_for_what_it_declares(extra):
    assert names(PROJECT["optional-dependencies"][extra]) == set(LIBRARIES[extra])
    assert extra in PROJECT["optional-dependencies"]["all"][0]


@pytest.mark.parametrize("flags", [[], ["--help"]])
@pytest.mark.parametrize(("command", "extra"), EXTRA_OF.items())
def test_a_command_without_its_extra_prints_the_install_line(
    monkeypatch, capsys, command, extra, flags
):
    monkeypatch.setitem(sys.modules, next(iter(LIBRARIES[extra].values())), None)
    assert main([command, *flags]) == 2
    assert install_line(extra) in capsys.readouterr().err


def test_importing_a_missing_extra_is_a_usage_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(UsageError, match=r"pytest-agentgate\[rollout\]"):
        import_extra("rollout", "lift_check")


def test_the_other_commands_load_without_any_extra(pytester):
    blocked = {module for libraries in LIBRARIES.values() for module in libraries.values()}
    result = pytester.runpython_c(
        f"import sys; sys.modules.update(dict.fromkeys({blocked}))\n"
        "from pytest_agentgate.cli.main import main\n"
        f"for name in {COMMANDS.keys() - EXTRA_OF.keys()}:\n"
        "    try: sys.exit(main([name, '--help']))\n"
        "    except SystemExit as end: assert end.code == 0, name"
    )
    assert result.ret == 0, result.stderr.str()


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        (None, ["numpy", "polars", "scipy"]),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, ["--editable", "/a b[rollout]"]),
        ({"url": "file:///gate", "dir_info": {}}, ["pytest-agentgate[rollout] @ file:///gate"]),
        (
            {"url": "file:///r", "vcs_info": {"vcs": "git", "commit_id": "1"}, "subdirectory": "g"},
            ["pytest-agentgate[rollout] @ git+file:///r@1#subdirectory=g"],
        ),
    ],
)
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_install_line_follows_the_origin(tmp_path, monkeypatch, installer, origin, wanted):
    record = tmp_path / "pytest_agentgate-0.1.0.dist-info"
    record.mkdir()
    (record / "INSTALLER").write_text(installer)
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    start = {
        "pip": [sys.executable, "-m", "pip", "install"],
        "uv": ["uv", "pip", "install", "--python", sys.executable],
    }
    assert shlex.split(install_line("rollout")) == start[installer] + wanted


def test_the_help_lists_each_command_under_a_task(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    text = capsys.readouterr().out
    assert re.search(r"grade live traffic:\n  eval .*\n  watch .*\[watch\]\n", text)
    assert set(COMMANDS) <= set(re.findall(r"^  (\S+)", text, re.MULTILINE))
