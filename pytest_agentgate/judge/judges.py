"""The judges of one process, with the cache and the limits that they share."""

import asyncio
from functools import cached_property
from weakref import WeakValueDictionary

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.cache import ReplyCache
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.config import Judge, configured_judge, named_judge
from pytest_agentgate.judge.own_judge import JudgeProtocol, OwnJudge
from pytest_agentgate.judge.panel import ConnectedPanel, Panel
from pytest_agentgate.judge.replies import Replies
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.observe.reuse.judge_replies import JudgeReplies
from pytest_agentgate.observe.reuse.store import reuses
from pytest_agentgate.store.recording import Recording


class Judges:
    def __init__(
        self, settings: Settings, meter: Meter, concurrency: int, replayed: Recording | None
    ) -> None:
        self.cache: ReplyCache | JudgeReplies | None = None
        if settings.offline or not settings.no_cache:
            self.cache = JudgeReplies(settings) if reuses(settings) else ReplyCache(settings)
        self.slots = asyncio.Semaphore(concurrency)
        self._settings, self._meter = settings, meter
        self._concurrency, self._replayed = concurrency, replayed
        self._replies = Replies(settings, meter, self.cache, replayed.entries if replayed else None)
        self._clients: list[JudgeClient] = []
        # Each keeps its judge alive, so that no id is used twice.
        self._own: WeakValueDictionary[int, OwnJudge] = WeakValueDictionary()

    @cached_property
    def _named(self) -> object:
        judge = named_judge(self._settings)
        # Connecting refuses what is no judge, before any case runs.
        self.connect(judge)
        return judge

    def configured(self) -> object:
        """The judge that the settings describe."""
        if self._settings.judge:
            return self._named
        recorded_model = self._replayed.judge_model if self._replayed else None
        return configured_judge(self._settings, recorded_model)

    def connect(self, judge: object) -> ConnectedJudge:
        if isinstance(judge, Judge):
            return self.client(judge)
        if isinstance(judge, Panel):
            return ConnectedPanel([self.connect(member) for member in judge.members])
        if isinstance(judge, JudgeProtocol) and not isinstance(judge, type):
            # Reading its source for the fingerprint is too slow to do for every case.
            own = self._own.get(id(judge)) or OwnJudge(judge, self._meter, self._replies)
            self._own[id(judge)] = own
            return own
        raise UsageError(
            "the judge must be pytest_agentgate.Judge(model=...), a Panel, or an object "
            "with a `model` and an `ask` method"
        )

    def client(self, judge: Judge) -> JudgeClient:
        """Equal judges share one client, and with it one limit."""
        for client in self._clients:
            if client.judge is judge or client.judge.model_dump() == judge.model_dump():
                return client
        client = JudgeClient(
            judge, self._settings, self._meter, self._replies, concurrency=self._concurrency
        )
        self._clients.append(client)
        return client

    async def disconnect(self) -> None:
        clients, self._clients = self._clients, []
        await asyncio.gather(*(client.close() for client in clients))
