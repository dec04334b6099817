"""`agentgate draft`: draft a rubric, or harder cases, from a scenario and a policy."""

import argparse
import os
from itertools import islice
from pathlib import Path

from pytest_agentgate.cli.field_flag import add_field_flag, field_map
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import JUDGING, add_settings, settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.row_files import append_rows, yaml_insertion
from pytest_agentgate.common.text import counted
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.draft import Draft, draft
from pytest_agentgate.extras.mining.draft_cases import draft_cases
from pytest_agentgate.extras.mining.labelled_pairs import teachable
from pytest_agentgate.extras.mining.rubric_file import check_target, rubric_text, write_rubric
from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases
from pytest_agentgate.inputs.files import read_text
from pytest_agentgate.model.case import Case
from pytest_agentgate.report.tables import table
from pytest_agentgate.report.terminal import spending

_MOST_SAMPLES = 1000
_CASES = 10
_SCENARIO_HELP = "what the agent is for: a sentence, or a text file"
_CASES_HELP = "in place of a rubric, propose boundary and adversarial cases that these files lack"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", nargs="?", default="", metavar="SCENARIO", help=_SCENARIO_HELP)
    add("--cases", nargs="*", action="extend", metavar="FILE", help=_CASES_HELP)
    add("--count", type=int, metavar="N", help=f"how many cases to propose (default {_CASES})")
    add("--policy", type=Path, metavar="FILE", help="the policy that the agent must follow")
    add("--runs", metavar="FILE", help="recorded sample runs: a dataset, transcripts or traces")
    add_field_flag(parser)
    add("--out", type=Path, metavar="FILE", help="write the draft here instead of printing it")
    add("--force", action="store_true", help="replace that file even if a person edited it")
    add_settings(parser, *JUDGING)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    return _draft_rubric(args) if args.cases is None else _draft_cases(args)


def _draft_cases(args: argparse.Namespace) -> int:
    count = _CASES if args.count is None else args.count
    if count < 1:
        raise UsageError("--count must be 1 or more")
    if args.force:
        raise UsageError("cases are added to --out, and nothing is replaced; drop --force")
    if args.out and args.out.suffix.lower() not in (".yaml", ".yml", ".jsonl"):
        raise UsageError(f"cases cannot be added to {args.out}; name a .yaml or .jsonl file")
    scenario = _scenario(args.scenario) if args.scenario else ""
    policy = read_text(args.policy) if args.policy else ""
    existing = _existing_cases(args)
    if not (scenario or policy.strip() or existing):
        raise UsageError("there is nothing to draft from; give --policy, or files after --cases")
    with Engine(settings_from(args)) as engine:
        made = draft_cases(Model(engine), scenario, policy, existing, count)
    if args.out and made.cases:
        append_rows(args.out, made.cases)
        made.file = str(args.out)
    remarks = [f"note: {note}" for note in made.notes] + [spending(made.usage)]
    remarks.append("A model wrote these cases. Each is skipped until you delete its `skip` line.")
    if args.out:
        rows = ([case["id"], case["why"]] for case in made.cases)
        added = f"added {counted(len(made.cases), 'case')} to {args.out}"
        lines = [table(["case", "what it tests"], rows), added, *remarks]
    else:
        # What is printed stays a valid dataset, so that it can be piped into a file.
        _, text = yaml_insertion("", made.cases)
        lines = [text.rstrip(), *(f"# {line}" for line in "\n".join(remarks).splitlines())]
    show(args, made, "\n".join(filter(None, lines)))
    return 0


def _existing_cases(args: argparse.Namespace) -> list[Case]:
    """Earlier drafts in --out count too, so that a second run brings other cases."""
    fields = field_map(args.field)
    specs = [DatasetSpec(source=name, fields=fields) for name in args.cases]
    if args.runs:
        specs.append(DatasetSpec(source=args.runs, recorded=True, fields=fields))
    is_named = any(args.out and Path(name).resolve() == args.out.resolve() for name in args.cases)
    if args.out and not is_named and args.out.is_file() and read_text(args.out).strip():
        specs.append(DatasetSpec(source=str(args.out)))
    return [case for spec in specs for case in iter_cases(spec, Path())]


def _draft_rubric(args: argparse.Namespace) -> int:
    if args.count is not None:
        raise UsageError("--count is the number of cases; add --cases, or drop it")
    if args.out:
        check_target(args.out, force=args.force)
    scenario = _scenario(args.scenario)
    policy = read_text(args.policy) if args.policy else ""
    rows = iter_cases(
        DatasetSpec(source=args.runs, recorded=True, fields=field_map(args.field)), Path()
    )
    notes: list[str] = []
    samples = teachable(islice(rows, _MOST_SAMPLES), notes) if args.runs else []
    with Engine(settings_from(args)) as engine:
        made = draft(
            Model(engine), args.out.stem if args.out else "draft", scenario, policy, samples
        )
    made.notes += notes
    if args.out:
        write_rubric(args.out, made.rubric)
        made.rubric_file = str(args.out)
    remarks = _remarks(made)
    if not args.out:
        # What is printed stays a valid rubric, so that it can be piped into a file.
        remarks = rubric_text(made.rubric) + "\n".join(f"# {x}" for x in remarks.splitlines())
    show(args, made, remarks)
    return 0


def _scenario(given: str) -> str:
    names_file = len(given.split()) == 1 and Path(given).suffix.lower() in (".md", ".txt")
    text = read_text(Path(given)) if names_file or os.path.isfile(given) else given
    if not text.strip():
        raise UsageError("the scenario is empty; say in a few sentences what the agent is for")
    return text.strip()


def _remarks(made: Draft) -> str:
    criteria = (
        [c["id"], c["weight"], c["layer"], "yes" if c.get("critical") else "", c["description"]]
        for c in made.rubric["criteria"]
    )
    gates = (
        [
            as_text(g.rule),
            f"{g.samples_broken} of {made.samples}" if made.samples else "-",
            g.reason,
        ]
        for g in made.hard_gates
    )
    closing = [
        *(f"note: {note}" for note in made.notes),
        spending(made.usage),
        made.rubric_file and f"rubric: {made.rubric_file}",
        "A draft is untested: read it, then measure it on labelled runs or pairs.",
    ]
    parts = [
        made.rubric_file and table(["criterion", "weight", "layer", "critical", ""], criteria),
        table(["suggested hard gate", "sample runs it fails", "why"], gates),
        "\n".join(filter(None, closing)),
    ]
    return "\n\n".join(filter(None, parts))
