"""Holds the cases that were selected until they are graded, on disk if they are many."""

import pickle
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from pytest_agentgate.common.storage import unwritable
from pytest_agentgate.model.case import Case

_MOST_IN_MEMORY = 20_000


class Spool(AbstractContextManager["Spool"]):
    """Reading all first gives a total, gathers trials, and finds a bad row before any call."""

    def __init__(self, *, small: bool) -> None:
        """The first cases of a `small` source stay in memory, which is quicker."""
        self._room = _MOST_IN_MEMORY if small else 0
        # A case or its offset; a list of them for an id with several rows.
        self._places: dict[str, Case | int | list[Case | int]] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, case: Case) -> bool:
        """Whether it is the first with its id."""
        place = self._store(case)
        if (earlier := self._places.get(case.id)) is None:
            self._places[case.id] = place
        elif isinstance(earlier, list):
            earlier.append(place)
        else:
            self._places[case.id] = [earlier, place]
        return earlier is None

    def ids(self) -> list[str]:
        return list(self._places)

    def repeated(self) -> list[str]:
        return [name for name, place in self._places.items() if isinstance(place, list)]

    def rows(self, case_id: str) -> list[Case]:
        places = self._places[case_id]
        return [self._load(p) for p in places] if isinstance(places, list) else [self._load(places)]

    def replace(self, case: Case) -> None:
        self._places[case.id] = self._store(case)

    def pop(self, case_id: str) -> Case:
        (case,) = self.rows(case_id)
        del self._places[case_id]
        # The caller's text, so that a large run holds each id once.
        case.id = case_id
        return case

    def _store(self, case: Case) -> Case | int:
        if self._room:
            self._room -= 1
            return case
        offset = self._size
        try:
            self._file.seek(offset)
            self._size += self._file.write(pickle.dumps(case, pickle.HIGHEST_PROTOCOL))
        except OSError as error:
            raise unwritable(Path(tempfile.gettempdir()), error) from None
        return offset

    def _load(self, place: Case | int) -> Case:
        if isinstance(place, Case):
            return place
        self._file.seek(place)
        case: Case = pickle.load(self._file)
        return case
