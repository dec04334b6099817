"""The judges of one process, with the cache and the limits that they share."""

import asyncio

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge.cache import ReplyCache
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.config import Judge, configured_judge
from pytest_agentgate.judge.own_judge import JudgeProtocol, OwnJudge
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.store.recording import Recording


class Judges:
    def __init__(
        self, settings: Settings, meter: Meter, concurrency: int, replayed: Recording | None
    ) -> None:
        self.cache = None if settings.no_cache else ReplyCache(settings)
        self.slots = asyncio.Semaphore(concurrency)
        self._settings, self._meter = settings, meter
        self._concurrency, self._replayed = concurrency, replayed
        self._clients: list[JudgeClient] = []

    def configured(self) -> Judge:
        """The judge that the settings describe."""
        recorded_model = self._replayed.judge_model if self._replayed else None
        return configured_judge(self._settings, recorded_model)

    def connect(self, judge: object) -> ConnectedJudge:
        if isinstance(judge, Judge):
            return self.client(judge)
        if isinstance(judge, JudgeProtocol):
            return OwnJudge(judge, self._meter)
        raise UsageError(
            "the `judge` fixture must return pytest_agentgate.Judge(model=...), or an object "
            "with a `model` and an `ask` method"
        )

    def client(self, judge: Judge) -> JudgeClient:
        """Equal judges share one client, and with it one limit."""
        for client in self._clients:
            if client.judge is judge or client.judge.model_dump() == judge.model_dump():
                return client
        client = JudgeClient(
            judge,
            self._settings,
            self._meter,
            self.cache,
            concurrency=self._concurrency,
            replayed=self._replayed.entries if self._replayed else None,
        )
        self._clients.append(client)
        return client

    async def disconnect(self) -> None:
        clients, self._clients = self._clients, []
        await asyncio.gather(*(client.close() for client in clients))
