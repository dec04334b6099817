"""Which cases run, and in what order: tags, scope, shards and early stopping."""

from collections import defaultdict

import pytest

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.case import Case
from pytest_agentgate.plugin.collection import SLOT
from pytest_agentgate.suite.scope import Scope, has_tag, validates_judge


class Selection:
    def __init__(self, settings: Settings, scope: Scope | None) -> None:
        self._settings, self._scope = settings, scope

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        settings = self._settings
        gated = [item for item in items if SLOT in item.stash]
        kept = gated
        if settings.tag or settings.exclude_tag:
            kept = [item for item in kept if self._tagged(item.stash[SLOT].case)]
        if scope := self._scope:
            slots = {item: item.stash[SLOT] for item in kept}
            kept = [item for item, s in slots.items() if scope.affects(s.suite, s.case)] or kept
            if "judge" in scope.kinds:
                items.sort(
                    key=lambda item: item not in slots or not validates_judge(slots[item].suite)
                )
        if settings.shard:
            index, count = settings.shard
            kept = sorted(kept, key=lambda item: item.nodeid)[index - 1 :: count]
        if dropped := set(gated).difference(kept):
            config.hook.pytest_deselected(items=[item for item in gated if item in dropped])
            items[:] = [item for item in items if item not in dropped]
        if settings.early_stop:
            _shuffle_suites(items, settings.seed)

    def _tagged(self, case: Case) -> bool:
        wanted, unwanted = self._settings.tag, self._settings.exclude_tag
        return (not wanted or has_tag(case, wanted)) and not has_tag(case, unwanted)


def _shuffle_suites(items: list[pytest.Item], seed: int) -> None:
    """Each suite keeps its places, so that fixtures are set up no more often."""
    places = defaultdict(list)
    for place, item in enumerate(items):
        if SLOT in item.stash:
            places[item.stash[SLOT].suite.name].append(place)
    for own in places.values():
        shuffled = sorted(
            (items[place] for place in own), key=lambda item: digest(seed, item.nodeid)
        )
        for place, item in zip(own, shuffled, strict=True):
            items[place] = item
