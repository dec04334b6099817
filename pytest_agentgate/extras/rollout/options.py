"""The options that `canary`, `converge` and `pairs` share, laid over the plan."""

import argparse
from pathlib import Path
from typing import Any

from pytest_agentgate.release.rollout_plan import Plan, load_plan


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


class _EachNameOnce(argparse.Action):
    """Assignments become a mapping, where a second value would silently replace the first."""

    def __call__(
        self, parser: object, args: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        given, (name, value) = getattr(args, self.dest), values
        if dict(given).get(name, value) != value:
            raise argparse.ArgumentError(self, f"{name} is given twice; give each name one value")
        setattr(args, self.dest, [*given, values])


def add_assignments(parser: argparse.ArgumentParser, flag: str, form: str, meaning: str) -> None:
    parser.add_argument(
        flag, type=assignment, action=_EachNameOnce, default=[], metavar=form, help=meaning
    )


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="the experiment's export: CSV, TSV, xlsx, JSON or JSONL")
    add("--metric", help="a column, or a ratio of two such as gmv/spend")
    add("--plan", type=Path, metavar="FILE", help="the rollout plan; options override it")
    add("--better", choices=["higher", "lower"], help="which way is a gain (default: higher)")
    add_assignments(parser, "--column", "ROLE=NAME", "a column's name, as in day=dt")
    add_assignments(parser, "--bucket", "BUCKET=LABEL", "a bucket's label, as in control=A")
    add_assignments(parser, "--where", "COLUMN=VALUE", "read only these rows")
    add("--since", metavar="DAY", help="leave out the days before this one")
    add("--until", metavar="DAY", help="leave out the days after this one")
    add_assignments(parser, "--event", "NAME=FIRST..LAST", "days to set apart, such as a big sale")
    add("--absent", choices=["zero", "missing"], help="what an item-day with no row means")
    add("--items", type=Path, metavar="FILE", help="judge only this Clean Set, from converge --out")
    add("--day-format", metavar="FORMAT", help="for ambiguous dates, as in %%d/%%m/%%Y")
    add("--decimal", choices=[".", ","], metavar="MARK", help="for ambiguous numbers: . or ,")


def plan_from(args: argparse.Namespace, **changes: Any) -> Plan:
    return (load_plan(args.plan) if args.plan else Plan()).changed(
        metric=args.metric,
        better=args.better,
        columns=dict(args.column),
        buckets=dict(args.bucket),
        where=dict(args.where),
        since=args.since,
        until=args.until,
        events=dict(args.event),
        absent=args.absent,
        items=args.items,
        day_format=args.day_format,
        decimal=args.decimal,
        **changes,
    )
