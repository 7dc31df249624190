"""Cache policies. Each is given one request at a time, so it cannot use later ones."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cachetools import Cache, LFUCache, LRUCache


class Request(NamedTuple):
    key: int
    size: int
    robot: bool
    """Its agent is listed, or its visitor has already asked for /robots.txt."""
    expected: float
    """The predicted probability of its type, as a moving average over robots' latest requests."""
    next_type: int
    """What its robot is predicted to ask for next."""


class Policy:
    """Least recently used, unless a subclass says otherwise."""

    def __init__(self, capacity: int, kind: Callable[..., Cache[int, int]] = LRUCache) -> None:
        self._cache = kind(capacity, getsizeof=int)
        self.prefetched = 0
        """Bytes."""

    def serve(self, request: Request) -> bool:
        """Whether it was a hit."""
        hit = self._cache.get(request.key) is not None
        if not hit and self._admits(request):
            _store(self._cache, request.key, request.size)
        return hit

    def _admits(self, request: Request) -> bool:
        return True


class NoRobots(Policy):
    def _admits(self, request: Request) -> bool:
        return not request.robot


class TypeAdmission(Policy):
    """Stores what a robot fetched only if robots are predicted to ask for that type."""

    LEAST_EXPECTED = 0.1

    def _admits(self, request: Request) -> bool:
        return not request.robot or request.expected >= self.LEAST_EXPECTED


class TypePrefetch(Policy):
    """After a robot's request, prefetches the resources of the predicted type that robots requested most."""

    def __init__(self, capacity: int, favourites: Mapping[int, Sequence[tuple[int, int]]]) -> None:
        """`favourites` are keys and sizes by type, from before the replay."""
        super().__init__(capacity)
        self._favourites = favourites

    def serve(self, request: Request) -> bool:
        hit = super().serve(request)
        for key, size in self._favourites.get(request.next_type, ()) if request.robot else ():
            if key not in self._cache and _store(self._cache, key, size):
                self.prefetched += size
        return hit


class Separate(Policy):
    """Robots fill one cache and everyone else another. A request can be served from either."""

    ROBOTS_SHARE = 0.2

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity - int(capacity * self.ROBOTS_SHARE))
        self._robots: Cache[int, int] = LRUCache(int(capacity * self.ROBOTS_SHARE), getsizeof=int)

    def serve(self, request: Request) -> bool:
        cache, other = (self._robots, self._cache) if request.robot else (self._cache, self._robots)
        hit = cache.get(request.key) is not None or request.key in other
        if not hit:
            _store(cache, request.key, request.size)
        return hit


class S3Fifo(Policy):
    """Yang and others, SOSP 2023. New entries go to a small queue, and are kept only if requested again."""

    def __init__(self, capacity: int) -> None:
        super().__init__(0)
        self._capacity, self._uses = capacity, dict[int, int]()
        self._small, self._main, self._ghosts = (_Queue() for _ in range(3))

    def serve(self, request: Request) -> bool:
        key, size = request.key, request.size
        if key in self._uses:
            self._uses[key] = min(self._uses[key] + 1, 3)
            return True
        if size <= self._capacity:
            while self._small.size + self._main.size + size > self._capacity:
                self._evict()
            (self._main if self._ghosts.discard(key) else self._small).push(key, size)
            self._uses[key] = 0
        return False

    def _evict(self) -> None:
        from_small = self._small.size > self._capacity // 10 or not self._main.size
        key, size = (self._small if from_small else self._main).pop()
        if uses := self._uses.pop(key):
            self._main.push(key, size)
            self._uses[key] = 0 if from_small else uses - 1
        elif from_small:
            self._ghosts.push(key, size)
            while self._ghosts.size > self._capacity:
                self._ghosts.pop()


class _Queue:
    def __init__(self) -> None:
        self._sizes, self.size = OrderedDict[int, int](), 0

    def push(self, key: int, size: int) -> None:
        self._sizes[key] = size
        self.size += size

    def pop(self) -> tuple[int, int]:
        key, size = self._sizes.popitem(last=False)
        self.size -= size
        return key, size

    def discard(self, key: int) -> bool:
        size = self._sizes.pop(key, 0)
        self.size -= size
        return size > 0


def policies(capacity: int, favourites: Mapping[int, Sequence[tuple[int, int]]]) -> dict[str, Policy]:
    return {
        "lru": Policy(capacity),
        "lfu": Policy(capacity, LFUCache),
        "s3_fifo": S3Fifo(capacity),
        "no_robots": NoRobots(capacity),
        "separate": Separate(capacity),
        "type_admission": TypeAdmission(capacity),
        "type_prefetch": TypePrefetch(capacity, favourites),
    }


def _store(cache: Cache[int, int], key: int, size: int) -> bool:
    if size <= cache.maxsize:
        cache[key] = size
    return size <= cache.maxsize
