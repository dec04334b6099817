"""`agentgate baseline`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import load_settings
from pytest_agentgate.common.text import counted
from pytest_agentgate.decision.saving import save_baseline, why_not_saved
from pytest_agentgate.store.accepted import load_accepted
from pytest_agentgate.store.baseline import load_baseline
from pytest_agentgate.store.run_folder import read_plan, read_results, read_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="runs of one agent version"
    )
    parser.add_argument(
        "--out", "-o", type=Path, required=True, metavar="FILE", help="the baseline"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    accepted = load_accepted(load_settings().accepted)
    runs = []
    for folder in args.runs:
        record, results = read_run(folder), read_results(folder)
        refusal = why_not_saved(record, results)
        if refusal and not any(entry.run == record.run_id for entry in accepted):
            raise UsageError(
                f"{folder} is not saved as a baseline, since {refusal}; if that is meant, "
                f"run `agentgate accept {folder} --reason TEXT` first"
            )
        runs.append((read_plan(folder), results))
    saved = save_baseline(args.out, runs, accepted)
    if not saved:
        raise UsageError("no suite ran whole in these runs; pool runs that had no filter")
    suites = load_baseline(args.out).suites
    cases = {name: len(suites[name].cases) for name in saved}
    text = (
        f"{args.out}: {counted(sum(cases.values()), 'case')} from {counted(len(args.runs), 'run')}"
    )
    show(args, {"baseline": args.out, "runs": len(args.runs), "cases": cases}, text)
    return 0
