"""`agentgate init`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import replacing

TEMPLATES = Path(__file__).parent.parent / "scaffold"
_SUITE = {
    "tests/test_agent_gate.py": "test_agent_gate.py.txt",
    "tests/agent_gate/cases.yaml": "cases.yaml",
    "tests/agent_gate/rubric.yaml": "rubric.yaml",
}
_PIPELINES = {
    "github": {".github/workflows/agent-gate.yml": "github.yml"},
    "gitlab": {".gitlab/agent-gate.yml": "gitlab.yml"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="the project's folder")
    parser.add_argument("--ci", choices=_PIPELINES, help="also write a pipeline for this system")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    wanted = _SUITE | _PIPELINES.get(args.ci, {})
    kept = [name for name in wanted if (args.folder / name).exists()]
    written = [name for name in wanted if name not in kept]
    if not written:
        raise UsageError(f"{', '.join(kept)} exist already; nothing was changed")
    for name in written:
        with replacing(args.folder / name) as file:
            file.write((TEMPLATES / wanted[name]).read_text(encoding="utf-8"))
    lines = [*(f"wrote {name}" for name in written), *(f"kept your {name}" for name in kept)]
    lines.append("next: run `pytest --agent-gate`, then put your own agent in the `agent` fixture")
    show(args, {"written": written, "kept": kept}, "\n".join(lines))
    return 0
