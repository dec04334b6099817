"""The settings as flags of a command: `--concurrency` for pytest's `--gate-concurrency`."""

import argparse
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.options import OPTIONS, argparse_arguments, flag
from pytest_agentgate.common.settings import Settings, load_settings

# What every command that calls the judge takes.
JUDGING = (
    "judge",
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


def refuse(settings: Settings, *names: str, because: str) -> None:
    """A command that ignored one of these settings would decide something else than was asked."""
    for name in names:
        if getattr(settings, name) != _default(name):
            raise UsageError(f"the setting `{name}` does not apply, since {because}; unset it")


def set_aside(args: argparse.Namespace, settings: Settings, *names: str) -> None:
    """These describe the project's own datasets, so they apply to traces only as flags."""
    for name in names:
        if getattr(args, f"gate_{name}", None) is None:
            setattr(settings, name, _default(name))


def _default(name: str) -> Any:
    return Settings.model_fields[name].get_default(call_default_factory=True)
