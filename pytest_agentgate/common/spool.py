"""Gathers items by their id, on disk if they are many."""

import pickle
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from pytest_agentgate.common.storage import unwritable

_MOST_IN_MEMORY = 20_000


class HasId(Protocol):
    id: str


Item = TypeVar("Item", bound=HasId)


class Spool(AbstractContextManager["Spool[Item]"], Generic[Item]):
    """Ids keep the order in which they first came."""

    def __init__(self, *, small: bool) -> None:
        """The first items of a `small` source stay in memory, which is quicker."""
        self._room = _MOST_IN_MEMORY if small else 0
        # An item or its offset; a list of them for an id with several rows.
        self._places: dict[str, Item | int | list[Item | int]] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, item: Item) -> bool:
        """Whether it is the first with its id."""
        place = self._store(item)
        if (earlier := self._places.get(item.id)) is None:
            self._places[item.id] = place
        elif isinstance(earlier, list):
            earlier.append(place)
        else:
            self._places[item.id] = [earlier, place]
        return earlier is None

    def ids(self) -> list[str]:
        return list(self._places)

    def repeated(self) -> list[str]:
        return [name for name, place in self._places.items() if isinstance(place, list)]

    def rows(self, item_id: str) -> list[Item]:
        places = self._places[item_id]
        return [self._load(p) for p in places] if isinstance(places, list) else [self._load(places)]

    def replace(self, item: Item) -> None:
        self._places[item.id] = self._store(item)

    def pop(self, item_id: str) -> Item:
        (item,) = self.rows(item_id)
        del self._places[item_id]
        # The caller's text, so that a large run holds each id once.
        item.id = item_id
        return item

    def _store(self, item: Item) -> Item | int:
        if self._room:
            self._room -= 1
            return item
        offset = self._size
        try:
            self._file.seek(offset)
            self._size += self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        except OSError as error:
            raise unwritable(Path(tempfile.gettempdir()), error) from None
        return offset

    def _load(self, place: Item | int) -> Item:
        if not isinstance(place, int):
            return place
        self._file.seek(place)
        item: Item = pickle.load(self._file)
        return item
