"""`agentgate canary`: decide whether to ramp, hold or roll back."""

import argparse
from pathlib import Path

from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.rollout.breaker import record_decision, reset, roll_back
from pytest_agentgate.extras.rollout.canary import canary
from pytest_agentgate.extras.rollout.options import add_assignments, add_source_options, plan_from
from pytest_agentgate.extras.rollout.run_folder import run_in, store
from pytest_agentgate.model.rollout import Breaker, CanaryDecision, CanaryResult
from pytest_agentgate.release.audit_log import State, default_log, locked_log
from pytest_agentgate.release.rollout_plan import Plan
from pytest_agentgate.report.lift_wording import interval_text, lift_text
from pytest_agentgate.report.tables import table
from pytest_agentgate.store.run_folder import stored_breaker

EXIT_STATUS: dict[CanaryDecision, int] = {"ramp": 0, "rollback": 1, "hold": 3, "environment": 4}
_DAYS_SHOWN = 14


def configure(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    add = parser.add_argument
    add("--summary", choices=["daily", "independent", "cumulative"], help="a summary's kind")
    add("--design", choices=["split", "paired"], help="whether buckets share their items")
    add_assignments(parser, "--split", "BUCKET=SHARE", "the planned split, as in control=70")
    add("--audit", type=Path, metavar="FILE", help="the audit log (default: beside the plan)")
    add("--reset", metavar="REASON", help="close the breaker, then decide afresh")
    add("--execute-rollback", action="store_true", help="on a rollback, run the plan's command")
    add("--run", type=Path, metavar="DIR", help="store the result in this run's folder")
    add_json_flag(parser)
    statuses = ", ".join(f"{status} {decision}" for decision, status in EXIT_STATUS.items())
    parser.epilog = f"Exit status: {statuses}, 2 bad input."


def run(args: argparse.Namespace) -> int:
    plan = plan_from(args, summary=args.summary, design=args.design, split=dict(args.split))
    audit = args.audit or (default_log(args.plan) if args.plan else None)
    if args.execute_rollback and not plan.rollback:
        raise UsageError("--execute-rollback needs a plan with `rollback: {command: ...}`")
    if args.reset is not None and not ((audit or args.run) and args.reset.strip()):
        raise UsageError(
            "--reset needs a reason, and the --plan, --audit or --run whose breaker it is"
        )
    # A rollback that is stored in the run blocks its release, so only a reset may replace it.
    stored = Breaker()
    if args.run:
        run_in(args.run)
        stored = stored_breaker(args.run)
    if audit:
        result = _audited(args, plan, audit, stored)
    else:
        result = canary(args.file, plan, None if args.reset else State(breaker=stored))
        if args.reset and stored.tripped:
            result.notes.append(f"the rollback of day {stored.day} was reset: {args.reset}")
    if args.run:
        store(args.run, result)
    elif args.audit and result.breaker.tripped:
        result.notes.append("`admit` reads only the log beside its plan; store this with --run")
    show(args, result, _text(result))
    return EXIT_STATUS[result.decision]


def _audited(args: argparse.Namespace, plan: Plan, audit: Path, stored: Breaker) -> CanaryResult:
    with locked_log(audit) as log:
        if stored.tripped and not (log.state.breaker.tripped or log.has_tripped_as(stored)):
            log.state.breaker = stored
        resetting = bool(args.reset) and log.state.breaker.tripped
        # Decided first: bad input must leave the breaker as it was.
        result = canary(args.file, plan, None if resetting else log.state)
        if resetting:
            reset(log, args.reset)
        record_decision(log, result)
        if args.execute_rollback and plan.rollback and result.breaker.tripped:
            result.reasons.append(roll_back(log, plan.rollback, args.plan.parent))
    return result


def _text(result: CanaryResult) -> str:
    lines = [f"{result.decision}: {result.metric} on day {result.day}"]
    lines += [f"  {reason}" for reason in result.reasons]
    lines += ["", f"lift: {lift_text(result.lift)}"]
    if result.stability_lift:
        lines.append(f"stability's lift: {lift_text(result.stability_lift)}")
    lines += [f"lift during {event.name}: {lift_text(event.lift)}" for event in result.events]
    levels = [
        f"{name} {level.mean:,.6g} (n={level.units:,})"
        for name, level in result.levels.items()
        if level.mean is not None
    ]
    lines.append(f"levels: {', '.join(levels) or 'unknown'}")
    if ramp := result.ramp:
        verb = "keep it at" if ramp.next_share == ramp.share else "set it to"
        lines.append(
            f"traffic: stage {ramp.stage} of {ramp.stages}, {ramp.share * 100:g}%; "
            f"{verb} {ramp.next_share * 100:g}%"
        )
    days = result.days[-_DAYS_SHOWN:]
    headers = ["up to day", *(f"{name} - control" for name in days[0].lifts)]
    rows = [[day.day, *map(interval_text, day.lifts.values())] for day in days]
    marks = {True: "ok", False: "FAILED", None: "unknown"}
    checks = [[f.name, marks[f.ok], f.message] for f in result.guardrails + result.health]
    lines += ["", table(headers, rows), "", table(["check", "", ""], checks)]
    return "\n".join(lines + [f"note: {note}" for note in result.notes])
