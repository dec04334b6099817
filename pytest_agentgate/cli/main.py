"""Finds the subcommand and runs it. Only that command's module is imported."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pytest_agentgate.common.errors import CallError, StopRun, UsageError

# Each is a module here with `configure(parser)` and `run(args) -> exit status`.
_TASKS = {
    "set up": {
        "init": "write a working first suite into this project",
        "doctor": "check the judge's endpoint and say what it supports",
        "schema": "print the JSON Schema of a suite, rubric or dataset file",
        "datasets": "show coverage, stale cases and leaks between splits",
    },
    "work with runs": {
        "report": "make a report from a run record",
        "view": "read, compare and label runs in a browser",
        "labels": "hand out a sheet to label, or take labels in",
        "accept": "say that a run's regressions or lost coverage are meant",
        "compare": "compare two runs",
        "baseline": "pool runs into a baseline",
        "merge": "make one decision from the shards of a run",
        "cache": "inspect or clear the judge cache",
        "reuse": "inspect or prune the stored replies of --gate-reuse",
    },
    "grade live traffic": {
        "eval": "grade stored traces with a suite file",
        "watch": "grade traces as they arrive",
        "promote": "add failing cases to a bad-case dataset",
    },
    "release": {
        "lint-prompt": "find conflicting, unranked or unbounded instructions",
        "admit": "work through the release checklist",
        "canary": "decide whether to ramp, hold or roll back",
        "converge": "find the items whose lift has settled",
    },
    "make rubrics": {
        "draft": "draft a rubric, or harder cases, from a scenario and a policy",
        "pairs": "make preference pairs from experiment results",
        "mine": "mine stable rules from preference pairs",
    },
}
COMMANDS = {name: summary for commands in _TASKS.values() for name, summary in commands.items()}
EXTRA_OF = {
    "watch": "watch",
    "canary": "rollout",
    "converge": "rollout",
    "pairs": "rollout",
    "draft": "mining",
    "mine": "mining",
}
USAGE_ERROR = 2
NOT_DECIDED = 3
INTERRUPTED = 130
READER_LEFT = 141


def main(argv: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = _overview().parse_args(words[:1]).command
    try:
        return _run(name, words, owns_process)
    except (UsageError, CallError, StopRun) as error:
        from pytest_agentgate.common.secrets import redact
        from pytest_agentgate.common.text import printable

        print(f"agentgate {name}: {printable(redact(str(error)))}", file=sys.stderr)
        return USAGE_ERROR if isinstance(error, UsageError) else NOT_DECIDED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT


def script() -> int:
    """The `agentgate` program. Unlike a caller of `main`, it owns its process."""
    # Most objects are modules and cases that live to the end, so sweeping them frees nothing.
    gc.set_threshold(50_000)
    return main(owns_process=True)


def _overview() -> argparse.ArgumentParser:
    lines = ["The work around `pytest --agent-gate`."]
    for task, commands in _TASKS.items():
        lines += ["", f"{task}:"]
        for name, summary in commands.items():
            extra = f" [{EXTRA_OF[name]}]" if name in EXTRA_OF else ""
            lines.append(f"  {name:<13}{summary}{extra}")
    parser = argparse.ArgumentParser(
        prog="agentgate",
        usage="%(prog)s [-h] COMMAND ...",
        description="\n".join(lines),
        epilog="A name in brackets is the extra that the command needs.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command", choices=COMMANDS, metavar="COMMAND", help="add --help to see its options"
    )
    return parser


def _run(name: str, words: list[str], owns_process: bool) -> int:
    from pytest_agentgate.common.extras import require_extra
    from pytest_agentgate.common.secrets import protecting_environment
    from pytest_agentgate.common.text import tolerate_console

    if name in EXTRA_OF:
        require_extra(EXTRA_OF[name])
    command = import_module(f"{__package__}.{name.replace('-', '_')}")
    if owns_process:
        # This spares the sweeps at exit. It comes before users' code, whose finalizers must run.
        gc.freeze()
    parser = argparse.ArgumentParser(prog=f"agentgate {name}", description=COMMANDS[name])
    command.configure(parser)
    # Intermixed, so that a flag may stand between files: `eval SUITE --since 4h TRACES`.
    args = parser.parse_intermixed_args(words[1:], argparse.Namespace(command=name, typed=words))

    # JSON is UTF-8 on any console.
    tolerate_console("utf-8" if getattr(args, "json", False) else None)
    with protecting_environment():
        status = int(command.run(args))
    sys.stdout.flush()
    return status
