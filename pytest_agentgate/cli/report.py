"""`agentgate report`"""

import argparse
import io
import sys
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.settings import load_settings, project_root
from pytest_agentgate.model.run_files import RUN_FILES
from pytest_agentgate.report.formats import FORMATS, render, write_report
from pytest_agentgate.report.github import annotations, append_job_summary
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.store.run_folder import latest_run

_GITHUB = "github"

_STDOUT = Path("-")
_BY_SUFFIX = {Path(file).suffix: name for name, file in FORMATS.items()}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=_folder, metavar="DIR", help="a run's folder (default: the latest)")
    add(
        "--format",
        action="extend",
        type=_formats,
        metavar="NAMES",
        help="html (the default), markdown, csv or github; several with commas",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="where one report goes; - is stdout")
    add("--baseline-run", type=_folder, metavar="DIR", help="show this run's transcripts beside")
    add_json_flag(parser)


def _folder(text: str) -> Path:
    return Path(text).parent if Path(text).name in RUN_FILES else Path(text)


def _formats(text: str) -> list[str]:
    known = [*FORMATS, _GITHUB]
    words = [word.strip().lower() for word in text.split(",")]
    names = [_BY_SUFFIX.get(f".{word}", word) for word in words]
    for name in names:
        if name not in known:
            raise argparse.ArgumentTypeError(f"no format {name!r}; {suggestion(name, known)}")
    return names


def run(args: argparse.Namespace) -> int:
    output: Path | None = args.output
    default = _BY_SUFFIX.get(output.suffix.lower(), "html") if output else "html"
    names = list(dict.fromkeys(args.format or [default]))
    if output:
        _check_output(output, names, as_json=args.json)
    settings = load_settings(_root_of(args.run) if args.run else None)
    folder = args.run or latest_run(settings.runs_folder)
    stored = StoredRun.open(folder, args.baseline_run, settings)
    if output == _STDOUT:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        sys.stdout.writelines(render(stored, names[0]))
        return 0
    written = {name: write_report(stored, name, output) for name in names if name != _GITHUB}
    commands = []
    if _GITHUB in names:
        commands = annotations(stored, settings.root)
        if summary := append_job_summary(stored):
            written[_GITHUB] = summary
    if commands and not args.json:
        print("\n".join(commands))
    lines = [f"{name}: {path}" for name, path in written.items()]
    show(args, {"reports": written, "annotations": commands}, "\n".join(lines))
    return 0


def _check_output(output: Path, names: list[str], *, as_json: bool) -> None:
    if len(names) > 1 or names == [_GITHUB]:
        raise UsageError("--output takes one report; give --format html, markdown or csv alone")
    if output == _STDOUT and as_json:
        raise UsageError("--output - and --json both print to stdout; drop one")
    if output.name in RUN_FILES:
        raise UsageError(f"{output.name} is a file of the run record; choose another --output")
    if output.is_symlink() or (output.exists() and not output.is_file()):
        raise UsageError(
            f"{output} is a folder, link or device, which the report would replace; "
            f"name a file, such as {FORMATS[names[0]]}, or - for stdout"
        )


def _root_of(folder: Path) -> Path:
    """The project that holds the run's folder, or else the current one."""
    root = project_root(folder.resolve())
    return root if root != folder.resolve() else project_root(Path.cwd())
