"""Which cases run, and in what order: tags, scope, shards and early stopping."""

from collections import defaultdict
from collections.abc import Sequence

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.case import Case
from pytest_agentgate.suite.scope import Scope, has_tag
from pytest_agentgate.suite.suite import Suite


class Selection:
    def __init__(self, settings: Settings, scope: Scope | None) -> None:
        self._settings, self._scope = settings, scope

    def has_wanted_tags(self, case: Case) -> bool:
        wanted, unwanted = self._settings.tag, self._settings.exclude_tag
        if wanted and not has_tag(case, wanted):
            return False
        return not (unwanted and has_tag(case, unwanted))

    def choose(self, entries: Sequence[tuple[Suite, Case]]) -> list[int]:
        """The places in `entries` of the cases to run, in the order to run them."""
        settings, scope = self._settings, self._scope

        def name(place: int) -> str:
            suite, case = entries[place]
            return f"{suite.name}[{case.id}]"

        places = [place for place, (_, case) in enumerate(entries) if self.has_wanted_tags(case)]
        if scope:
            affected = scope.affected(entries)
            places = [place for place in places if affected[place]] or places
        if settings.shard:
            index, count = settings.shard
            places = sorted(sorted(places, key=name)[index - 1 :: count])
        if settings.early_stop:
            # Each suite stays together, so that its fixtures are set up no more often.
            by_suite = defaultdict(list)
            for place in sorted(places, key=lambda place: digest(settings.seed, name(place))):
                by_suite[entries[place][0].name].append(place)
            shuffled = {suite: iter(own) for suite, own in by_suite.items()}
            places = [next(shuffled[entries[place][0].name]) for place in places]
        if scope and "judge" in scope.kinds:
            places.sort(key=lambda place: not entries[place][0].mode.measures_judge)
        return places
