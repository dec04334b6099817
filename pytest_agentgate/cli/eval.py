"""`agentgate eval`"""

import argparse
import sys

from pytest_agentgate.cli.main import INTERRUPTED
from pytest_agentgate.cli.online_flags import OF_DATASETS, TASK_SETTINGS, add_task, task_from
from pytest_agentgate.cli.output import add_verbose_flag, show_run
from pytest_agentgate.cli.setting_flags import add_settings, refuse, set_aside
from pytest_agentgate.common.options import OPTIONS
from pytest_agentgate.traffic.evaluation import Evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser, limit="at most this many, chosen by id from all that match")
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show a progress bar on stderr; by default, in a terminal",
    )
    add_verbose_flag(parser)
    add_settings(parser, *(name for name in OPTIONS if name not in TASK_SETTINGS))


def run(args: argparse.Namespace) -> int:
    task = task_from(args)
    if task.online.traces:
        set_aside(args, task.settings, *OF_DATASETS)
        because = "traces are graded once each, as they are stored"
        refuse(
            task.settings,
            "shard",
            "change",
            "changed_since",
            "repeat",
            "early_stop",
            because=because,
        )
    evaluation = Evaluation(task, progress=args.progress, typed=args.typed)
    status = show_run(args, *evaluation.run(), task.settings)
    return INTERRUPTED if evaluation.was_interrupted else status
