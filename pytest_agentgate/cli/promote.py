"""`agentgate promote`"""

import argparse
from pathlib import Path

from pytest_agentgate.cli.field_flag import add_field_flag, field_map
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.traffic.masking import Masker
from pytest_agentgate.traffic.promotion import Choice, Promotion


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="a run's or watch's folder (the latest)")
    add("--to", type=Path, metavar="FILE", help="the dataset (default: the suite file's bad_cases)")
    add("--below", type=float, metavar="SCORE", help="also take cases that scored below this")
    add("--limit", type=int, metavar="N", help="add at most this many")
    for flag, metavar, summary in (
        ("--id", "ID", "take only this case, whatever its decision"),
        ("--mask", "REGEX", "mask this too, such as your own form of account number"),
        ("--drop", "FIELD", "do not copy this field of the original row"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=summary)
    add(
        "--include",
        action="append",
        default=[],
        choices=("needs_review", "error"),
        help="also take cases with this decision",
    )
    add("--dry-run", action="store_true", help="say what would be added; write nothing")
    add_field_flag(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.below is not None and not 0 <= args.below <= 1:
        raise UsageError("--below takes a score from 0 to 1, such as 0.8")
    if args.limit is not None and args.limit < 1:
        raise UsageError("--limit takes a count of 1 or more")
    choice = Choice(("fail", *args.include), args.below, args.id, args.limit, args.drop)
    promotion = Promotion(settings_from(args), choice, Masker(args.mask))
    done = promotion.run(args.run, args.to, field_map(args.field), dry_run=args.dry_run)
    verb = "would add" if args.dry_run else "added"
    lines = [
        f"{verb} {counted(len(ids), 'case')} to {dataset}: {listed(ids)}"
        for dataset, ids in done.added.items()
    ] or [f"nothing to add from {done.source}"]
    if done.duplicates:
        lines.append(f"left out {counted(done.duplicates, 'duplicate')}")
    if done.added:
        lines.append("read the new rows before you commit them")
    show(args, done, "\n".join([*lines, *done.notes]))
    return 0
