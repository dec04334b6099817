"""`agentgate schema`"""

import argparse

from pytest_agentgate.cli.output import add_json_flag
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.suite.schemas import json_schema


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", default="suite", choices=("suite", "rubric", "dataset"))
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    print(dumps(json_schema(args.kind), indent=2))
    return 0
