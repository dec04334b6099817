"""`agentgate mine`: mine stable rules from preference pairs."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from pytest_agentgate.cli.field_flag import add_field_flag, field_map
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.cli.setting_flags import JUDGING, add_settings, settings_from
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.locking import FolderLock
from pytest_agentgate.common.options import flag
from pytest_agentgate.common.settings import WORK_FOLDER, Settings
from pytest_agentgate.common.storage import relative_path, unwritable, work_folder
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.extras.mining.asking import Model
from pytest_agentgate.extras.mining.labelled_pairs import load_bad_cases, load_pairs
from pytest_agentgate.extras.mining.memory import Memory
from pytest_agentgate.extras.mining.mine import Mining
from pytest_agentgate.extras.mining.options import Options
from pytest_agentgate.extras.mining.own_rules import read_own_rules
from pytest_agentgate.extras.mining.rubric_file import check_target, write_rubric
from pytest_agentgate.extras.mining.summary import summary
from pytest_agentgate.inputs.identity import slug
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.report.terminal import spending


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pairs", nargs="+", metavar="PAIRS", help="rows of input, chosen and rejected")
    add("--out", type=Path, metavar="FILE", help="write the rubric to this .yaml file")
    add("--force", action="store_true", help="replace that file even if a person edited it")
    add("--no-model", action="store_true", help="use only the rules that code can score")
    add("--rules", type=Path, metavar="FILE", help="your own rules, to try beside the others")
    add("--bad-cases", metavar="FILE", help="runs that went wrong, as `promote` writes them")
    add_field_flag(parser)
    add("--group-by", metavar="FIELD", help="pairs that share it stay together (default: input)")
    add("--memory", type=Path, metavar="DIR", help="folder of the rule memory and its snapshots")
    add("--dry-run", action="store_true", help="print the estimate, and stop")
    add("--check", action="store_true", help="exit 1 if no rule is stable")
    for name, option in Options.model_fields.items():
        metavar = "N" if option.annotation is int else "SHARE"
        add(f"--{flag(name)}", metavar=metavar, help=f"{option.description} ({option.default})")
    add_settings(parser, *JUDGING, "seed")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    given = {name: getattr(args, name) for name in Options.model_fields}
    options = Options.parse({k: v for k, v in given.items() if v is not None}, "the flags")
    if args.out:
        check_target(args.out, force=args.force)
    notes: list[str] = []
    pairs = load_pairs(args.pairs, field_map(args.field), args.group_by, notes)
    own = read_own_rules(args.rules) if args.rules else []
    bad_cases = load_bad_cases(args.bad_cases, notes) if args.bad_cases else []
    named = args.out or Path(args.pairs[0])
    folder = args.memory or _default_memory(named, settings)

    with ExitStack() as stack:
        engine = stack.enter_context(Engine(settings))
        model = None if args.no_model or args.dry_run else _model(engine)
        if not args.dry_run:
            stack.callback(_locked(folder, ignored=not args.memory).release)
        mining = Mining(pairs, engine, options, Memory.read(folder), own, bad_cases)
        estimate = Usage() if args.no_model else mining.estimate()
        line = f"estimate, with an empty cache: {spending(estimate) or 'no call'}"
        if args.dry_run:
            show(args, {"estimate": estimate}, line)
            return 0
        if model:
            print(line, file=sys.stderr)
        mined = mining.run(named.stem, model)
        mined.notes += notes
        if mined.rubric:
            mined.rubric_file = str(args.out or mining.memory.rubric_path(folder))
        elif args.out and args.out.exists():
            mined.notes.append(f"{args.out} is left as it was; these pairs do not support it")
        mining.memory.write(folder, mined)
        if mined.rubric and args.out:
            write_rubric(args.out, mined.rubric)
    show(args, mined, "" if args.json else summary(mined))
    return int(args.check and not mined.stable_rules)


def _model(engine: Engine) -> Model:
    if not engine.settings.judge_model:
        raise UsageError(
            "no model is configured; set AGENTGATE_JUDGE_MODEL, with OPENAI_BASE_URL and "
            "OPENAI_API_KEY, or pass --no-model"
        )
    return Model(engine)


def _default_memory(named: Path, settings: Settings) -> Path:
    """Files of one name in two folders have a memory each."""
    place = relative_path(named.resolve(), settings.root.resolve())
    return settings.root / WORK_FOLDER / "mining" / f"{slug(named.stem)}-{digest(place, length=6)}"


def _locked(folder: Path, *, ignored: bool) -> FolderLock:
    try:
        return FolderLock(work_folder(folder) if ignored else folder)
    except OSError as error:
        raise unwritable(folder, error) from None
