"""`agentgate labels`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import load_settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.judge_quality.label_sheet import labels_in, write_sheet
from pytest_agentgate.judge_quality.label_store import read_labels, save_labels
from pytest_agentgate.store.run_folder import latest_run

_SAMPLE = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=("sheet", "add"), help="write a sheet to fill in, or take labels in")
    add("file", type=Path, metavar="FILE", help="a sheet, or the labels that a report saved")
    add("--run", type=Path, metavar="DIR", help="the sheet's run (default: the latest)")
    add("--sample", type=int, metavar="N", help=f"the sheet's random cases (default: {_SAMPLE})")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    return _sheet(args) if args.action == "sheet" else _add(args)


def _sheet(args: argparse.Namespace) -> int:
    settings, sample = load_settings(), _SAMPLE if args.sample is None else args.sample
    if sample < 0:
        raise UsageError("--sample takes a count of 0 or more")
    folder = args.run or latest_run(settings.runs_folder)
    rows = write_sheet(folder, args.file, read_labels(settings.labels), sample)
    command = join_command(["agentgate", "labels", "add", str(args.file)])
    text = f"{counted(rows, 'run')} to label in {args.file}; once it is filled in: {command}"
    show(args, {"sheet": args.file, "rows": rows}, text)
    return 0


def _add(args: argparse.Namespace) -> int:
    if args.run or args.sample is not None:
        raise UsageError("--run and --sample are for `sheet`; drop them")
    # Read whole first, so that a mistake in one row adds none.
    settings, labels = load_settings(), labels_in(args.file)
    if not labels:
        raise UsageError(f"{args.file} holds no label; fill in its `label` column and save it")
    held = read_labels(settings.labels)
    changed = save_labels(settings, [label.over(held.get(label.key)) for label in labels])
    overruled = [label.case for label in changed if label.overrules(held.get(label.key))]
    saved = len(changed)
    text = f"{counted(saved, 'label')} saved in {relative_path(settings.labels, Path.cwd())}"
    if saved < len(labels):
        text += f"; it had the other {len(labels) - saved:,} already, or later ones"
    if overruled:
        text += f"; an earlier answer was replaced for {listed(overruled)}"
    counts = {"read": len(labels), "saved": saved, "replaced": len(overruled)}
    show(args, {"file": settings.labels, **counts}, text)
    return 0
