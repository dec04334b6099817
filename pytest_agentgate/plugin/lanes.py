"""An xdist scheduler under which each worker knows its next items, and can start them early."""

from collections import deque
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling


class LaneScheduling(LoadScheduling):  # type: ignore[misc]
    """Lane k of n holds every n-th item from the k-th. A replacement worker takes over a lane."""

    def __init__(self, config: pytest.Config, log: Any, lanes: dict[Any, int], batch: int) -> None:
        """A worker holds up to `batch` items, all of which it runs even once told to stop."""
        super().__init__(config, log)
        self._lane_of = lanes
        self._batch = batch
        self._queues: list[deque[int]] = []

    @property
    def tests_finished(self) -> bool:
        return not any(self._queues) and bool(super().tests_finished)

    @property
    def has_pending(self) -> bool:
        return any(self._queues) or bool(super().has_pending)

    def schedule(self) -> None:
        if not self._queues:
            if not self._check_nodes_have_same_collection():
                return
            self.collection = next(iter(self.node2collection.values()))
            count = len(self.collection)
            self._queues = [deque(range(k, count, self.numnodes)) for k in range(self.numnodes)]
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if node.shutting_down or node not in self.node2collection:
            return
        queue, held = self._queues[self._lane_of[node]], self.node2pending[node]
        if queue and len(held) <= max(2, self._batch // 2):
            batch = [queue.popleft() for _ in range(min(len(queue), self._batch - len(held)))]
            held += batch
            node.send_runtest_some(batch)
        if not queue:
            node.shutdown()

    def mark_test_pending(self, item: str) -> None:
        index = self.collection.index(item)
        self._queues[index % self.numnodes].appendleft(index)
        for node in self.nodes:
            self.check_schedule(node)

    def remove_node(self, node: Any) -> str | None:
        held = self.node2pending.pop(node)
        if not held:
            return None
        self._queues[self._lane_of[node]].extendleft(reversed(held[1:]))
        return str(self.collection[held[0]])
