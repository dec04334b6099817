"""`agentgate admit`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import EXIT_STATUS, add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.common.text import counted
from pytest_agentgate.model.run_files import (
    ADMISSION,
)
from pytest_agentgate.release.admission import admit
from pytest_agentgate.release.sources import freeze
from pytest_agentgate.store.run_folder import latest_run, read_results, read_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, help="a run's folder (default: the latest)")
    parser.add_argument(
        "--freeze", action="store_true", help="store the hashes of the prompts and schemas, and end"
    )
    add_settings(parser, "qualifications")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if args.freeze:
        path, frozen = freeze(settings)
        show(args, frozen, f"{counted(len(frozen.files), 'file')} frozen in {path}; commit it")
        return 0
    folder = args.run or settings.out or latest_run(settings.runs_folder)
    admission = admit(read_run(folder), read_results(folder), folder, settings)
    lines = [
        f"{p.name:<19} {p.status.replace('_', ' '):<15} {p.evidence}" for p in admission.points
    ]
    lines += [f"audit record: {folder / ADMISSION}", f"decision: {admission.decision}"]
    show(args, admission, "\n".join(lines))
    return EXIT_STATUS[admission.decision]
