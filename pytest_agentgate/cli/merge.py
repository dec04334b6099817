"""`agentgate merge`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, add_verbose_flag, show_run
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.engine.shards import merge


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shards", nargs="+", type=Path, metavar="RUN", help="each shard's folder")
    add_settings(parser, "out", "baseline", "save_baseline", "pool_baseline", "max_drop")
    add_settings(parser, "qualify", "qualifications", "require_qualified", "golden", "review")
    add_settings(parser, "report", "stage")
    add_verbose_flag(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    return show_run(args, *merge(args.shards, settings), settings)
