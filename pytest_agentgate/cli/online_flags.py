"""The arguments that `eval`, `watch` and `promote` share."""

import argparse
from pathlib import Path

from pytest_agentgate.cli.field_flag import add_field_flag, field_map
from pytest_agentgate.cli.output import add_json_flag
from pytest_agentgate.cli.setting_flags import JUDGING, add_settings, settings_from
from pytest_agentgate.suite.file import AlertLimits, OnlineSpec
from pytest_agentgate.traffic.task import Task

TASK_SETTINGS = (*JUDGING, "judge_concurrency", "agent_timeout", "seed", "tag", "exclude_tag")
# Traces must not be compared with the baseline of a project's datasets, or replace it.
OF_DATASETS = (
    "baseline",
    "save_baseline",
    "pool_baseline",
    "max_drop",
    "early_stop",
    "record",
    "replay",
    "regrade",
    "repeat",
)


def add_task(parser: argparse.ArgumentParser, *, limit: str) -> None:
    add = parser.add_argument
    add("suite", type=Path, metavar="SUITE", help="a suite file, whose rules and rubrics apply")
    add("traces", nargs="*", metavar="TRACES", help="files, folders or globs")
    add("--since", metavar="WHEN", help="only traces from then on: 4h, 7d or 2027-01-31T08:00Z")
    add("--until", metavar="WHEN", help="only traces from before then")
    add(
        "--where",
        "--filter",
        action="append",
        metavar="NAME=VALUE",
        help="only traces that match, as in service.name=support, tool=refund or latency>5",
    )
    add("--sample", type=_share, metavar="SHARE", help="only this share, chosen by id: 0.1 or 10%%")
    add("--limit", "--max-count", metavar="N", help=limit)
    add_field_flag(parser)
    add_settings(parser, *TASK_SETTINGS)
    add_json_flag(parser)


def task_from(args: argparse.Namespace) -> Task:
    flags = {name: getattr(args, name, None) for name in OnlineSpec.model_fields}
    limits = {name: getattr(args, name, None) for name in AlertLimits.model_fields}
    flags["alerts"] = {name: limit for name, limit in limits.items() if limit is not None}
    return Task.load(args.suite, flags | {"fields": field_map(args.field)}, settings_from(args))


def _share(text: str) -> str:
    return f"{text[:-1]}e-2" if text.endswith("%") else text
