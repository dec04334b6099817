"""Finds the subcommand and runs it. Only that command's module is imported."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pytest_agentgate.common.errors import CallError, StopRun, UsageError

# Each is a module here with `configure(parser)` and `run(args) -> exit status`.
COMMANDS = {
    "init": "write a working first suite into this project",
    "doctor": "check the judge's endpoint and say what it supports",
    "eval": "grade stored traces with a suite file",
    "watch": "grade traces as they arrive",
    "promote": "add failing cases to a bad-case dataset",
    "datasets": "show coverage, stale cases and leaks between splits",
    "schema": "print the JSON Schema of a suite, rubric or dataset file",
    "report": "make a report from a run record",
    "compare": "compare two runs",
    "baseline": "pool runs into a baseline",
    "merge": "make one decision from the shards of a run",
    "cache": "inspect or clear the judge cache",
    "lint-prompt": "find conflicting, unranked or unbounded instructions",
    "admit": "work through the release checklist",
    "canary": "decide whether to ramp, hold or roll back",
    "converge": "find the items whose lift has settled",
    "pairs": "make preference pairs from experiment results",
    "draft": "draft a rubric from a scenario",
    "mine": "mine stable rules from preference pairs",
}
USAGE_ERROR = 2
NOT_DECIDED = 3
INTERRUPTED = 130
READER_LEFT = 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="agentgate", description="The work around `pytest --agent-gate`."
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            command = import_module(f"{__package__}.{name.replace('-', '_')}")
            command.configure(subparser)
    args = parser.parse_args(words, argparse.Namespace(typed=words))

    from pytest_agentgate.common.secrets import protect_environment, redact
    from pytest_agentgate.common.text import printable, tolerate_console

    protect_environment()
    # JSON is UTF-8 on any console.
    tolerate_console("utf-8" if getattr(args, "json", False) else None)
    try:
        status = int(command.run(args))
        sys.stdout.flush()
        return status
    except (UsageError, CallError, StopRun) as error:
        print(f"agentgate {args.command}: {printable(redact(str(error)))}", file=sys.stderr)
        return USAGE_ERROR if isinstance(error, UsageError) else NOT_DECIDED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
