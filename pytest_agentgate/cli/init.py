"""`agentgate init`"""

import argparse
import shlex
import tomllib
from pathlib import Path

from pytest_agentgate.cli.init_promptfoo import Written, promptfoo_suites
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.extras import requirement
from pytest_agentgate.common.storage import replacing
from pytest_agentgate.inputs.text_files import read_text

TEMPLATES = Path(__file__).parent.parent / "scaffold"
_TESTS = "tests/test_agent_gate.py"
_SUITE = {
    _TESTS: "test_agent_gate.py.txt",
    "tests/agent_gate/cases.yaml": "cases.yaml",
    "tests/agent_gate/rubric.yaml": "rubric.yaml",
}
_PIPELINES = {
    "github": (".github/workflows/agent-gate.yml", "github.yml"),
    "gitlab": (".gitlab/agent-gate.yml", "gitlab.yml"),
}
_MAY_SKIP = 'may_skip = ["*test_agent_gate.py::test_quality"]'


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="the project's folder")
    parser.add_argument("--ci", choices=_PIPELINES, help="also write a pipeline for this system")
    suite = parser.add_mutually_exclusive_group()
    suite.add_argument(
        "--no-example", action="store_true", help="with --ci: the project has its suites already"
    )
    suite.add_argument(
        "--from",
        dest="config",
        type=Path,
        metavar="FILE",
        help="write the suite that equals this promptfooconfig.yaml, instead of an example",
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.config:
        wanted = promptfoo_suites(args.config, args.folder, _template("promptfoo_agents.py.txt"))
    elif args.no_example:
        if not args.ci:
            raise UsageError("--no-example leaves nothing to write; add --ci github or --ci gitlab")
        wanted = Written({})
    else:
        wanted = Written({name: _template(template) for name, template in _SUITE.items()})
    if args.ci:
        _add_pipeline(wanted, args.ci)
    kept = [name for name in wanted.files if (args.folder / name).exists()]
    written = [name for name in wanted.files if name not in kept]
    if not written:
        raise UsageError(f"{', '.join(kept)} exist already; nothing was changed")
    if _TESTS in written and _allow_skip(args.folder / "pyproject.toml", wanted.notes):
        allowed = ["pyproject.toml"]
    else:
        allowed = []
    for name in written:
        with replacing(args.folder / name) as file:
            file.write(wanted.files[name])
    written += allowed
    lines = [*(f"wrote {name}" for name in written), *(f"kept your {name}" for name in kept)]
    lines += [f"to do: {note}" for note in wanted.notes]
    lines.append(f"next: {_next_step(args)}")
    show(args, {"written": written, "kept": kept, "to_do": wanted.notes}, "\n".join(lines))
    return 0


def _next_step(args: argparse.Namespace) -> str:
    if args.no_example:
        return "commit it, with a baseline.json"
    if args.config:
        return "run `pytest --agent-gate`"
    return "run `pytest --agent-gate`, then put your own agent in the `agent` fixture"


def _template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def _add_pipeline(wanted: Written, system: str) -> None:
    name, template = _PIPELINES[system]
    origin = requirement()
    wanted.files[name] = _template(template).replace("@@REQUIREMENT@@", shlex.quote(origin))
    if "@ file:" in origin:
        wanted.notes.append(f"{name} installs {origin}; change that to a place that CI can reach")


def _allow_skip(path: Path, notes: list[str]) -> bool:
    """Lets the example's judged suite skip itself until there is a judge. True if it wrote."""
    old = read_text(path) if path.exists() else ""
    table = f"[tool.agentgate]\n# Remove this once a judge is configured.\n{_MAY_SKIP}\n"
    addition = f"\n\n{table}" if old and not old.endswith("\n") else f"\n{table}" if old else table
    try:
        tomllib.loads(old + addition)
    except tomllib.TOMLDecodeError:
        # Most likely the table is there already, and the user's own lines are not rewritten.
        notes.append(f"until there is a judge, put {_MAY_SKIP} under [tool.agentgate] in {path}")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(addition)
    return True
