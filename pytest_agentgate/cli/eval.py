"""`agentgate eval`"""

import argparse
import sys

from pytest_agentgate.cli.online_flags import add_task, task_from
from pytest_agentgate.cli.output import show_run
from pytest_agentgate.cli.setting_flags import add_settings
from pytest_agentgate.traffic.evaluation import Evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser, limit="at most this many, chosen by id from all that match")
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show a progress bar on stderr; by default, in a terminal",
    )
    add_settings(parser, "out", "resume", "baseline", "save_baseline", "record", "replay")
    add_settings(parser, "review", "review_sample", "agent_version", "prompt_version", "model")
    add_settings(parser, "report")


def run(args: argparse.Namespace) -> int:
    task = task_from(args)
    task.settings.shard, task.settings.early_stop = None, False
    # The project's own are of its datasets: traces must not be compared with them, or replace them.
    for name in ("baseline", "save_baseline", "record", "replay") if task.online.traces else ():
        if getattr(args, f"gate_{name}") is None:
            setattr(task.settings, name, None)
    evaluation = Evaluation(task, progress=args.progress, typed=args.typed)
    return show_run(args, *evaluation.run(), task.settings)
