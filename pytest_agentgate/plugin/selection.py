"""Which cases run, and in what order: tags, shards, and the random order of early stopping."""

from collections import defaultdict

import pytest

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.case import Case
from pytest_agentgate.plugin.collection import SLOT


class Selection:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        settings = self._settings
        gated = [item for item in items if SLOT in item.stash]
        kept = gated
        if settings.tag or settings.exclude_tag:
            kept = [item for item in kept if self._tagged(item.stash[SLOT].case)]
        if settings.shard:
            index, count = settings.shard
            kept = sorted(kept, key=lambda item: item.nodeid)[index - 1 :: count]
        if dropped := set(gated).difference(kept):
            config.hook.pytest_deselected(items=[item for item in gated if item in dropped])
            items[:] = [item for item in items if item not in dropped]
        if settings.early_stop:
            _shuffle_suites(items, settings.seed)

    def _tagged(self, case: Case) -> bool:
        own = _spelt([*case.tags, case.kind])
        wanted, unwanted = _spelt(self._settings.tag), _spelt(self._settings.exclude_tag)
        return bool(not wanted or own & wanted) and not own & unwanted


def _spelt(tags: list[str]) -> set[str]:
    return {tag.casefold().replace("-", "_") for tag in tags}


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
