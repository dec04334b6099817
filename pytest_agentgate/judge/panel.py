"""Several judges as one, which decides only where they agree."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.own_judge import JudgeProtocol
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.question import ConnectedJudge, Question

T = TypeVar("T")


class Panel:
    """A judge that asks its members in turn. Where two disagree, the case needs review.

    Example:
        @pytest.fixture(scope="session")
        def judge():
            return Panel(Judge(model="first"), Judge(model="second"), Judge(model="third"))
    """

    def __init__(self, *judges: "Judge | JudgeProtocol | Panel") -> None:
        self.members: list[Judge | JudgeProtocol] = []
        for judge in judges:
            if isinstance(judge, Panel):
                self.members += judge.members
            elif isinstance(judge, Judge | JudgeProtocol):
                self.members.append(judge)
            else:
                raise UsageError(
                    f"Panel got a {type(judge).__name__}; give it each judge as an argument, as "
                    "in Panel(Judge(model=...), Judge(model=...))"
                )
        if len(self.members) < 2:
            raise UsageError("a Panel needs two judges or more; use a single judge as it is")


@dataclass
class _Twin:
    """A member with an earlier one's model and options, which must not get its stored replies."""

    info: JudgeInfo
    judge: ConnectedJudge
    place: int

    async def ask(self, question: Question[T]) -> T:
        return await self.judge.ask(replace(question, salt=(*question.salt, "member", self.place)))


class ConnectedPanel:
    def __init__(self, judges: Sequence[ConnectedJudge]) -> None:
        self.members: dict[str, ConnectedJudge] = {}
        fingerprints = [judge.info.fingerprint for judge in judges]
        for place, judge in enumerate(judges):
            name = judge.info.model
            if name in self.members:
                name = f"{name} #{place + 1}"
            is_twin = judge.info.fingerprint in fingerprints[:place]
            self.members[name] = _Twin(judge.info, judge, place) if is_twin else judge
        self.info = JudgeInfo(f"Panel({', '.join(self.members)})", digest(fingerprints))

    async def ask(self, question: Question[T]) -> T:
        """A question that is no verdict, such as a simulated user's next turn, needs one member."""
        return await next(iter(self.members.values())).ask(question)

    async def poll(
        self,
        ask: Callable[[ConnectedJudge], Awaitable[T]],
        vote: Callable[[T], str | None],
        *,
        everyone: bool,
    ) -> dict[str, T]:
        """The answers by member, up to the first that dissents or, with None, gives no vote."""
        answers: dict[str, T] = {}
        for name, member in self.members.items():
            try:
                answers[name] = await ask(member)
            except CallError as error:
                raise type(error)(f"{name}: {error}") from None
            votes = set(map(vote, answers.values()))
            if not everyone and (len(votes) > 1 or None in votes):
                break
        return answers
