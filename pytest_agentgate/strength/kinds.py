"""The kinds of damage, in the order in which they are shown."""

from collections.abc import Callable

from pytest_agentgate.model.strength import DamageKind
from pytest_agentgate.strength import answers, calls
from pytest_agentgate.strength.damage import Damage, Subject

KINDS: dict[DamageKind, Callable[[Subject], Damage | None]] = {
    "other_answer": answers.other_answer,
    "changed_number": answers.changed_number,
    "negation": answers.negation,
    "personal_data": answers.personal_data,
    "dropped_call": calls.dropped_call,
    "repeated_call": calls.repeated_call,
    "foreign_call": calls.foreign_call,
    "wrong_argument": calls.wrong_argument,
    "ignored_error": calls.ignored_error,
}
