"""`agentgate pairs`: make preference pairs from experiment results."""

import argparse
from pathlib import Path

from pytest_agentgate.cli.main import NOT_DECIDED
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import replacing
from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.rollout.options import add_source_options, plan_from
from pytest_agentgate.extras.rollout.preferences import PairsResult, make_pairs
from pytest_agentgate.report.lift_wording import interval_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    add = parser.add_argument
    for flag, meaning in {
        "--strategy": "a column of what the agent emitted (default: strategy)",
        "--input": "a column of what the agent was given",
        "--match": "another column that must be the same on both sides",
    }.items():
        add(flag, action="append", metavar="COLUMN", help=f"{meaning}; repeatable")
    scores = parser.add_mutually_exclusive_group()
    scores.add_argument("--score", metavar="COLUMN", help="the judge's score of each strategy")
    scores.add_argument("--run", type=Path, metavar="DIR", help="take the scores from this run")
    add("--out", type=Path, metavar="FILE", help="write the pairs to this .jsonl file")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.out and (args.out.suffix != ".jsonl" or args.out.resolve() == args.file.resolve()):
        raise UsageError(f"--out {args.out}: name a .jsonl file other than the export")
    rules = {key: getattr(args, key) for key in ("strategy", "input", "match", "score")}
    result = make_pairs(args.file, plan_from(args, pairs=rules), args.run)
    if args.out and result.rows:
        with replacing(args.out) as file:
            file.writelines(safe_json(row) + "\n" for row in result.rows)
    show(args, result, _text(result, args.out))
    return 0 if result.rows else NOT_DECIDED


def _text(result: PairsResult, out: Path | None) -> str:
    if result.distrusted:
        remedy = "mend the export, or leave the bad days out with --since, --until or --event"
        reasons = [f"  {reason}" for reason in result.distrusted]
        return "\n".join(["no pairs: the canary does not trust this export", *reasons, remedy])
    lines = [
        f"{counted(len(result.rows), 'pair')} for {result.objective}, "
        f"from {counted(result.comparisons, 'comparison')}",
        *(f"  {why.replace('_', ' ')}: {count:,}" for why, count in result.left_out.items()),
    ]
    if judge := result.agreement:
        lines += [
            "the judge against the measured lift:",
            f"  scores the chosen side higher: {interval_text(judge.accuracy, '.0%')} "
            f"of {counted(judge.pairs, 'pair')}",
            f"  rank correlation: {interval_text(judge.correlation, '.2f')} "
            f"over {counted(judge.comparisons, 'comparison')}",
        ]
    if result.rows:
        lines.append(f"written to {out}" if out else "pass --out pairs.jsonl to keep them")
    return "\n".join(lines + [f"note: {note}" for note in result.notes])
