"""The settings as flags of a command: `--concurrency` for pytest's `--gate-concurrency`."""

import argparse
from typing import Any

from pytest_agentgate.common.options import OPTIONS, argparse_arguments, flag
from pytest_agentgate.common.settings import Settings, load_settings

# What every command that calls the judge takes.
JUDGING = (
    "judge_model",
    "concurrency",
    "judge_timeout",
    "no_cache",
    "cache_dir",
    "max_calls",
    "max_tokens",
    "max_cost",
)


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        arguments: dict[str, Any] = argparse_arguments(name)
        parser.add_argument(f"--{flag(name)}", dest=f"gate_{name}", **arguments)


def settings_from(args: argparse.Namespace) -> Settings:
    return load_settings(flags={name: getattr(args, f"gate_{name}", None) for name in OPTIONS})
