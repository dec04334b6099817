"""`agentgate accept`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import now, relative_path
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.decision.saving import why_not_saved
from pytest_agentgate.model.regression import Regression
from pytest_agentgate.model.run_files import RUN
from pytest_agentgate.store.accepted import Acceptance, add_acceptance, load_accepted
from pytest_agentgate.store.run_folder import latest_run, read_results, read_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, help="a run's folder (default: the latest)")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="why it is meant")
    add_settings(parser, "accepted")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if not args.reason.strip():
        raise UsageError("--reason is blank; say why, for the person who reviews the change")
    folder = args.run or settings.out or latest_run(settings.runs_folder)
    folder = folder.parent if folder.name == RUN else folder
    record, path = read_run(folder), settings.accepted
    if record.shard:
        raise UsageError(f"{folder} is a shard; accept the run that `agentgate merge` makes")
    if any(entry.run == record.run_id for entry in load_accepted(path)):
        raise UsageError(f"run {record.run_id} is in {path} already; commit that file")
    found = record.regression or Regression([])
    unsaved = why_not_saved(record, read_results(folder))
    if not (found.losses or found.levels or unsaved):
        raise UsageError(
            f"the run in {folder} has no regression, lost coverage or changed standard to accept; "
            "name a run that was compared with a baseline and did not pass"
        )
    entry = Acceptance(
        1, args.reason.strip(), now()[:10], record.run_id, found.losses, found.levels
    )
    add_acceptance(path, entry)
    lines = [f"accepted: {text}" for text in found.callouts]
    lines += [
        f"accepted: {suite}: the results of {counted(len(levels), 'case')}: {listed(list(levels))}"
        for suite, levels in found.levels.items()
    ]
    if not lines:
        lines.append(f"accepted: `agentgate baseline` may save this run, though {unsaved}")
    lines.append("a hard failure or a missed threshold still fails the gate")
    lines.append(f"written to {relative_path(path, Path.cwd())}; commit it")
    show(args, {"file": path, "accepted": entry}, "\n".join(lines))
    return 0
