"""Which of an export's days and items a command judges: events and the Clean Set."""

from dataclasses import replace

import polars as pl

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import read_versioned
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.cells import Day, is_date, read_day
from pytest_agentgate.extras.rollout.experiment import Experiment, position
from pytest_agentgate.model.rollout import ConvergeResult
from pytest_agentgate.model.run_files import CONVERGE
from pytest_agentgate.release.rollout_plan import Plan


def event_days(experiment: Experiment, plan: Plan) -> dict[str, list[Day]]:
    """The days of each event in the calendar that the export covers."""
    found = {}
    for name, span in plan.events.items():
        first, _, last = span.partition("..")
        since, until = position(first), position(last or first)
        if until < since:
            raise UsageError(f"the event {name} ends before it starts; write FIRST..LAST")
        if is_date(read_day(first.strip())) != is_date(experiment.days[0]):
            raise UsageError(
                f"the event {name} is on {span}, but the days of {experiment.source} look like "
                f"{experiment.days[0].label}; write its days in the same way"
            )
        if days := [day for day in experiment.days if since <= day.position <= until]:
            found[name] = days
    if found and plan.summary == "cumulative":
        raise UsageError(
            f"{experiment.source} holds running totals, so the days of {listed(list(found))} "
            "can't be set apart; export daily rows"
        )
    return found


def without_events(experiment: Experiment, plan: Plan) -> Experiment:
    """It has no days left if each is an event's."""
    events = event_days(experiment, plan)
    apart = {day for days in events.values() for day in days}
    notes = [f"set apart {counted(len(days), 'day')} of {name}" for name, days in events.items()]
    # A calendar may well hold other months' events, but a wrong year must not go unnoticed.
    if elsewhere := [
        f"{name} ({span})" for name, span in plan.events.items() if name not in events
    ]:
        notes.append(f"set nothing apart for {listed(elsewhere)}: no such day was read")
    ordinary = experiment.on_days([day for day in experiment.days if day not in apart])
    return replace(ordinary, set_apart=sorted(apart), notes=experiment.notes + notes)


def ordinary_days(experiment: Experiment, plan: Plan) -> Experiment:
    ordinary = without_events(experiment, plan)
    if not ordinary.days:
        raise UsageError(f"every day of {experiment.source} is an event's; export other days too")
    return ordinary


def of_clean_set(experiment: Experiment, plan: Plan, *, later_days: bool = False) -> Experiment:
    """The rows of the plan's `items`. `later_days` leaves out the days that chose them."""
    if plan.items is None:
        return experiment
    path = plan.items / CONVERGE if plan.items.is_dir() else plan.items
    chosen = read_versioned(path, ConvergeResult, "Clean Set")
    wanted = set(chosen.clean_set)
    if not wanted:
        raise UsageError(f"the Clean Set in {path} is empty; converge again on more days")
    kept = [index for index, name in enumerate(experiment.item_names()) if name in wanted]
    rows = experiment.rows.filter(pl.col("item").is_in(kept))
    if rows.is_empty():
        raise UsageError(f"{experiment.source} has no item of {path}; check --column item=NAME")
    note = (
        f"read {len(kept):,} of the {counted(len(wanted), 'item')} in the Clean Set, and no other"
    )
    experiment = replace(experiment, rows=rows, notes=[*experiment.notes, note], part_of=experiment)
    if not later_days:
        return experiment
    # Items that were picked for being ahead on some days are sure to look good on those days.
    # Another file's numbered days start again from 1, and are not the same days.
    same_file = experiment.source.name == chosen.source.replace("\\", "/").rpartition("/")[2]
    fresh = [
        day
        for day in experiment.days
        if day.label not in chosen.combined or not (same_file or is_date(day))
    ]
    # An event's days chose no item, but those that lie among the days that did are no new days.
    apart = {day for days in event_days(experiment, plan).values() for day in days}
    if experiment.days[-1] not in fresh and apart.issuperset(fresh):
        raise UsageError(
            f"the Clean Set was chosen on these very days of {experiment.source}, so they can't "
            "test it; export the days that followed"
        )
    if used := len(experiment.days) - len(fresh):
        experiment.notes.append(f"left out {counted(used, 'day')} on which the set was chosen")
    return experiment.on_days(fresh)
