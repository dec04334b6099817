"""`agentgate converge`: find the items whose lift has settled."""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import write_json
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.converge import converge
from pytest_agentgate.extras.rollout.options import add_source_options, plan_from
from pytest_agentgate.extras.rollout.run_folder import store
from pytest_agentgate.model.rollout import ConvergeResult
from pytest_agentgate.report.tables import table

_ITEMS_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    add = parser.add_argument
    add("--volume", metavar="COLUMN", help="what measures an item's volume (default: the metric)")
    add("--min-volume", type=float, metavar="N", help="control's least daily mean of it")
    add("--min-days", type=int, metavar="N", help="the least days in both buckets (default: 5)")
    add("--min-lift", type=float, metavar="SHARE", help="the lift to meet each day (default: 0)")
    add("--all", action="store_true", help="list every item at every step")
    add("--out", type=Path, metavar="FILE", help="write the Clean Set to this .json file")
    add("--run", type=Path, metavar="DIR", help="store the result in this run's folder")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.out and (args.out.suffix != ".json" or args.out.resolve() == args.file.resolve()):
        raise UsageError(f"--out {args.out}: name a .json file other than the export")
    rules = {key: getattr(args, key) for key in ("volume", "min_volume", "min_days", "min_lift")}
    result = converge(args.file, plan_from(args, converge=rules))
    if args.out:
        write_json(args.out, result)
        result.notes.append(f"`canary` and `pairs` take this Clean Set with --items {args.out}")
    if args.run:
        store(args.run, result)
    show(args, result, "" if args.json else _text(result, everything=args.all))
    return 0


def _text(result: ConvergeResult, *, everything: bool) -> str:
    clean = result.clean_set
    names = listed(clean, len(clean) if everything else 20)
    lines = [f"Clean Set for {result.metric}: {counted(len(clean), 'item')}", names]
    if lifts := [lift for lift in result.combined.values() if lift is not None]:
        lines.append(f"combined daily lift: {min(lifts):+.1%} to {max(lifts):+.1%}")
    counts = [[step.step, f"{step.entered:,}", f"{step.count:,}"] for step in result.funnel]
    lines += ["", table(["step", "entered", "kept"], counts)]
    for step in result.funnel:
        items = [item for item in step.items if everything or not item.kept]
        shown = items if everything else items[:_ITEMS_SHOWN]
        if items:
            lines += ["", f"{step.step}{'' if everything else ' left out'}:"]
            lines += [f"  {item.item}: {item.reason}" for item in shown]
        if len(shown) < len(items):
            lines.append(f"  and {len(items) - len(shown):,} more; --all lists them")
    return "\n".join(lines + [f"note: {note}" for note in result.notes])
