"""`agentgate compare`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import EXIT_STATUS, add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.decision.decision import worst
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.model.run_files import (
    RUN,
)
from pytest_agentgate.report.terminal import regression_lines
from pytest_agentgate.store.baseline import load_baseline
from pytest_agentgate.store.run_folder import pooled_baseline, read_results


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=_run_or_file, help="a run's folder, or a baseline file")
    parser.add_argument("after", type=_run_or_file, help="a run's folder")
    add_settings(parser, "max_drop")
    add_json_flag(parser)


def _run_or_file(text: str) -> Path:
    return Path(text).parent if Path(text).name == RUN else Path(text)


def run(args: argparse.Namespace) -> int:
    is_run = args.before.is_dir()
    baseline = pooled_baseline([args.before]) if is_run else load_baseline(args.before)
    regression, checks = compare(baseline, read_results(args.after), settings_from(args))
    decision = worst(check.decision for check in checks)
    lines = [*regression_lines(regression), *(f"{c.name}: {c.message}" for c in checks)]
    document = {"decision": decision, "checks": checks, "regression": regression}
    show(args, document, "\n".join([*lines, f"decision: {decision}"]))
    return EXIT_STATUS[decision]
