"""`--field`, for the commands that read datasets."""

import argparse

from pytest_agentgate.common.errors import UsageError


def add_field_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="map a field to the data's own name, as in input=question",
    )


def field_map(options: list[str]) -> dict[str, str | None]:
    if wrong := [option for option in options if "=" not in option]:
        raise UsageError(f"--field {wrong[0]} needs a name and a path, as in input=question")
    return {name: path or None for name, _, path in (option.partition("=") for option in options)}
