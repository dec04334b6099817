"""`agentgate compare`"""

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_agentgate.cli.output import EXIT_STATUS, add_json_flag, show
from pytest_agentgate.cli.setting_flags import add_settings, settings_from
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.decision.decision import worst
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.decision.variants import variant_tables, variants_of
from pytest_agentgate.model.run_files import RUN
from pytest_agentgate.report.terminal import regression_lines, variant_lines
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.accepted import amended, load_accepted
from pytest_agentgate.store.baseline import Baseline, load_baseline
from pytest_agentgate.store.run_folder import pooled_baseline, read_results, read_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=_run_or_file, help="a run's folder, or a baseline file")
    parser.add_argument(
        "after", nargs="?", type=_run_or_file, help="a run's folder (default: the same run)"
    )
    parser.add_argument(
        "--variants",
        nargs=2,
        metavar=("BEFORE", "AFTER"),
        help="pair these two variants of the parametrized suites, such as two models",
    )
    add_settings(parser, "max_drop")
    add_json_flag(parser)


def _run_or_file(text: str) -> Path:
    return Path(text).parent if Path(text).name == RUN else Path(text)


def run(args: argparse.Namespace) -> int:
    settings, after = settings_from(args), args.after or args.before
    stored = read_results(after)
    results = [suite for suite in stored if suite.outcomes]
    if not (args.after or args.variants):
        return _show_variants(args, results)
    if args.before.is_dir():
        baseline = pooled_baseline([args.before])
    else:
        baseline = amended(load_baseline(args.before), load_accepted(settings.accepted))
    if args.variants:
        baseline, results = _chosen_variants(baseline, results, *args.variants)
    else:
        results = stored
        _pair_other_variants(baseline, results)
    events = replace(read_run(after).circumstances, regression_certain_after=None)
    regression, checks = compare(baseline, results, settings, events)
    decision = worst(check.decision for check in checks)
    lines = [*regression_lines(regression), *(f"{c.name}: {c.message}" for c in checks)]
    document = {"decision": decision, "checks": checks, "regression": regression}
    show(args, document, "\n".join([*lines, f"decision: {decision}"]))
    return EXIT_STATUS[decision]


def _show_variants(args: argparse.Namespace, results: list[SuiteResults]) -> int:
    if not (tables := variant_tables(results)):
        raise UsageError(f"no suite in {args.before} has variants; name a second run")
    show(args, {"variants": tables}, "\n\n".join("\n".join(variant_lines(t)) for t in tables))
    return 0


def _chosen_variants(
    baseline: Baseline, results: list[SuiteResults], before: str, after: str
) -> tuple[Baseline, list[SuiteResults]]:
    old, new = variants_of(baseline.suites), variants_of(suite.plan.name for suite in results)
    for label, suites in ((before, old), (after, new)):
        labels = [name for variants in suites.values() for name in variants]
        if label not in labels:
            raise UsageError(f"there is no variant {label!r}; {suggestion(label, labels)}")
    held = {
        variants[after]: baseline.suites[old[suite][before]]
        for suite, variants in new.items()
        if after in variants and before in old.get(suite, ())
    }
    return Baseline(suites=held), [suite for suite in results if suite.plan.name in held]


def _pair_other_variants(baseline: Baseline, results: list[SuiteResults]) -> None:
    """Where each side has one variant of a suite that the other lacks, those two are a pair."""
    ran = [suite.plan.name for suite in results if suite.outcomes]
    old = variants_of(name for name in baseline.suites if name not in ran)
    new = variants_of(name for name in ran if name not in baseline.suites)
    for suite in old.keys() & new.keys():
        if len(old[suite]) == len(new[suite]) == 1:
            (before,), (after,) = old[suite].values(), new[suite].values()
            baseline.suites[after] = baseline.suites.pop(before)
