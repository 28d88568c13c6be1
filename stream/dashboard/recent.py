"""A mapping that is limited in size and in age."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Holds each value for `keep_s` after it was put, and only the newest `limit` of them."""

    def __init__(self, keep_s: float, limit: int) -> None:
        self._keep_s = keep_s
        self._limit = limit
        self._entries: OrderedDict[K, tuple[float, V]] = OrderedDict()  # when each was put, and its value

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: K, value: V, at: float) -> None:
        self._entries[key] = at, value
        self._entries.move_to_end(key)
        if len(self._entries) > self._limit:
            self._entries.popitem(last=False)

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        _, value = entry
        return value

    def oldest_at(self) -> float:
        return min(at for at, _ in self._entries.values())

    def newest_at(self) -> float:
        return max(at for at, _ in self._entries.values())

    def drop(self, key: K) -> None:
        self._entries.pop(key, None)

    def drop_all(self, is_unwanted: Callable[[K], bool]) -> None:
        for key in list(filter(is_unwanted, self._entries)):
            del self._entries[key]

    def newest_first(self) -> Iterator[V]:
        return (value for _, value in reversed(self._entries.values()))

    def expire(self, now: float) -> None:
        before = now - self._keep_s
        expired = [key for key, (at, _) in self._entries.items() if at < before]
        for key in expired:
            del self._entries[key]
