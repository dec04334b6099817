"""`agentgate watch`"""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from pytest_agentgate.cli.online_flags import OF_DATASETS, add_task, task_from
from pytest_agentgate.cli.output import EXIT_STATUS, show
from pytest_agentgate.cli.setting_flags import refuse, set_aside
from pytest_agentgate.common.command_line import split_command
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.options import flag
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import printable
from pytest_agentgate.extras.watch.watcher import Watcher, WatchOptions, status_line
from pytest_agentgate.suite.file import AlertLimits


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser, limit="stop after grading this many")
    add = parser.add_argument
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--listen",
        nargs="?",
        const="4318",
        metavar="[HOST:]PORT",
        help="receive OTLP/HTTP (default with no TRACES: 127.0.0.1:4318; port 0 picks a free one)",
    )
    mode.add_argument("--once", action="store_true", help="grade what is new, then exit")
    add("--state", type=Path, metavar="DIR", help="its folder (default: .agentgate/watch/NAME)")
    add("--settle", metavar="SECONDS", help="quiet time before a trace is graded (default: 5)")
    add("--trace-timeout", metavar="SECONDS", help="the same if it lacks a span (default: 300)")
    add("--window", metavar="N", help="how many traces the rolling figures cover (default: 200)")
    add("--min-traces", metavar="N", help="how many it takes to raise an alert (default: 10)")
    for name in AlertLimits.model_fields:
        side = "below" if name.startswith("min") else "above"
        add(f"--{flag(name)}", metavar="SHARE", help=f"alert when it goes {side} this")
    add("--on-alert", metavar="COMMAND", help="run this, without a shell, with the alert on stdin")
    add("--fresh-figures", action="store_true", help="start the figures and drift's reference anew")
    add(
        "--report-every",
        type=float,
        default=10,
        metavar="SECONDS",
        help="how often to show the figures and write status.json (default: 10)",
    )


def run(args: argparse.Namespace) -> int:
    def say(line: str) -> None:
        print(printable(redact(line)), file=sys.stderr if args.json else sys.stdout, flush=True)

    def stop(number: int, frame: object) -> None:
        # A second signal ends it at once, which loses nothing either.
        watcher.stopping = True
        signal.signal(number, signal.SIG_DFL)

    options = WatchOptions(
        args.state,
        args.listen,
        args.once,
        args.report_every,
        _command(args.on_alert or ""),
        args.fresh_figures,
    )
    task = task_from(args)
    set_aside(args, task.settings, *OF_DATASETS)
    deciding = ("stage", "shard", "change", "changed_since", "qualify", "resume", "strength")
    refuse(task.settings, *deciding, because="`watch` is a monitor, and decides no run")
    watcher = Watcher(task, options, say)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    status = watcher.run()
    alerts = [f"alert since {alert.time}: {alert.message}" for alert in status.alerts]
    show(args, status, "\n".join([status_line(status), *alerts]))
    if watcher.stopping:
        return 0
    return EXIT_STATUS["block" if alerts else "pass" if status.graded else "needs_review"]


def _command(text: str) -> list[str]:
    """Checked now, not on the night that it is needed."""
    try:
        words = split_command(text)
    except ValueError as error:
        raise UsageError(f"--on-alert: {error}; close the quote") from None
    if words and not shutil.which(words[0]):
        raise UsageError(f"--on-alert: there is no program {words[0]!r}; give its path")
    return words
