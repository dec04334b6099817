"""`agentgate baseline`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted
from pytest_agentgate.store.run_folder import pooled_baseline


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="runs of one agent version"
    )
    parser.add_argument(
        "--out", "-o", type=Path, required=True, metavar="FILE", help="the baseline"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    baseline = pooled_baseline(args.runs, only_whole=True)
    if not baseline.suites:
        raise UsageError("no suite ran whole in these runs; pool runs that had no filter")
    baseline.save(args.out)
    cases = {name: len(suite.cases) for name, suite in baseline.suites.items()}
    text = (
        f"{args.out}: {counted(sum(cases.values()), 'case')} from {counted(len(args.runs), 'run')}"
    )
    show(args, {"baseline": args.out, "runs": len(args.runs), "cases": cases}, text)
    return 0
