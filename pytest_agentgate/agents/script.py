"""What a case has the user say: its `input`, its scripted `turns`, and its simulated `user`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.common.validation import Spec
from pytest_agentgate.model.case import Case

MAX_TURNS = 100
_CHINESE_KEYS = {"目标": "goal", "人设": "persona", "最大轮数": "max_turns"}


class UserSpec(Spec):
    goal: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    persona: str = ""
    # Of the user's messages, scripted ones included.
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS)] = 8


@dataclass(frozen=True, slots=True)
class Script:
    # Messages that the conversation starts from, where `input` is a list of them.
    history: list[Any]
    turns: list[Any]
    user: UserSpec | None


def read_script(case: Case) -> Script | None:
    """None for a case of one turn."""
    where = f"case {case.id!r}"
    turns, described = _turns(case, where), _user(case)
    if not turns and described is None:
        if case.input is None and "turns" in case:
            raise UsageError(f"{where}: `turns` is empty; list what the user says")
        return None
    history = []
    if is_message_list(case.input):
        history = list(case.input)
        if history[-1]["role"] == "user":
            turns.insert(0, history.pop().get("content"))
    elif case.input is not None:
        turns.insert(0, case.input)
    user = None if described is None else UserSpec.parse(described, f"{where}, `user`")
    return Script(history, turns, user)


def simulates_user(case: Case) -> bool:
    return _user(case) is not None


def is_message_list(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(message, Mapping) and "role" in message for message in value)


def _user(case: Case) -> Any:
    """Beside an input, a `user` such as a name or an account is the row's own field."""
    user = structured(case.get("user"))
    alone = case.input is None and not case.get("turns")
    if isinstance(user, Mapping):
        user = {_CHINESE_KEYS.get(key, key): value for key, value in user.items()}
        return user if alone or user.keys() & UserSpec.model_fields else None
    return {"goal": user} if alone and user else None


def _turns(case: Case, where: str) -> list[Any]:
    turns = structured(case.get("turns"))
    # Beside an input, a count of turns is the row's own field.
    if turns is None or (case.input is not None and str(turns).isdecimal()):
        return []
    if isinstance(turns, str):
        turns = [line.strip() for line in turns.splitlines() if line.strip()]
    if not isinstance(turns, list | tuple):
        raise UsageError(f"{where}: `turns` must list what the user says, one message each")
    return [_said(turn, f"{where}, turn {number}") for number, turn in enumerate(turns, 1)]


def _said(turn: Any, where: str) -> Any:
    if isinstance(turn, Mapping) and "role" in turn:
        if turn["role"] != "user":
            raise UsageError(
                f"{where}: `turns` holds only what the user says; "
                "give earlier messages of other roles as a list in `input`"
            )
        turn = turn.get("content")
    if turn is None or turn == "":
        raise UsageError(f"{where} is empty; write the message, or drop the turn")
    return str(turn) if isinstance(turn, int | float) else turn
