"""Running one function over many items in forked processes. A worker that dies costs one item."""

from __future__ import annotations

import os
import signal
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_LARGEST_SHARE = 32


def map_unordered(
    function: Callable[[ItemT], ResultT],
    items: Sequence[ItemT],
    jobs: int,
    on_death: Callable[[ItemT], ResultT],
) -> Iterator[tuple[ItemT, ResultT]]:
    if min(jobs, len(items)) < 2 or not hasattr(os, "fork"):
        yield from ((item, function(item)) for item in items)
        return
    from multiprocessing.connection import wait

    size = max(1, min(_LARGEST_SHARE, len(items) // (jobs * 8)))
    shares = [range(start, min(start + size, len(items))) for start in range(0, len(items), size)]
    workers: dict[Any, _Worker[ResultT]] = {}
    try:
        while shares or workers:
            while shares and len(workers) < jobs:
                worker = _Worker(lambda index: function(items[index]), list(workers))
                workers[worker.connection] = worker
                worker.give(shares.pop(len(shares) * (len(workers) - 1) // jobs))
            for connection in wait(list(workers)):
                worker = workers[connection]
                share, results = worker.share, worker.receive()
                if results is None:
                    fatal = worker.current
                    shares += filter(None, (range(share.start, fatal), range(fatal + 1, share.stop)))
                    shares.sort(key=attrgetter("start"))
                    yield items[fatal], on_death(items[fatal])
                if results is not None and shares:
                    worker.give(shares.pop(_next_to(share, shares)))
                else:
                    workers.pop(connection).stop()
                yield from zip((items[index] for index in share), results or (), strict=False)
    finally:
        for worker in workers.values():
            worker.stop()


def _next_to(done: range, shares: list[range]) -> int:
    """Neighbouring files import the same modules, so a worker keeps to its part of the tree while it can."""
    following = bisect_left(shares, done.stop, key=attrgetter("start"))
    goes_on = following < len(shares) and shares[following].start == done.stop
    return following if goes_on else following - 1


class _Worker(Generic[ResultT]):
    def __init__(self, compute: Callable[[int], ResultT], others: list[Connection]) -> None:
        import mmap
        from multiprocessing import Pipe

        self.connection, remote = Pipe()
        self.share = range(0)
        self._progress = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared, so that it outlives a crash
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # and it stays blocked in the worker
        self._pid = os.fork()
        if self._pid == 0:
            try:
                for inherited in (self.connection, *others):
                    inherited.close()
                self._serve(remote, compute)
            except Exception:
                if os.environ.get("JAXFIX_DEBUG"):
                    import traceback

                    traceback.print_exc()
            finally:
                os._exit(0)
        remote.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _serve(self, remote: Connection, compute: Callable[[int], ResultT]) -> None:
        while remote.poll(None):
            results = []
            for index in remote.recv():
                self._progress[0] = index
                results.append(compute(index))
            remote.send(results)

    @property
    def current(self) -> int:
        return self._progress[0]

    def give(self, share: range) -> None:
        self.share, self._progress[0] = share, share.start
        try:
            self.connection.send(share)
        except OSError:
            return  # it has died, which `receive` will find

    def receive(self) -> list[ResultT] | None:
        try:
            results: list[ResultT] = self.connection.recv()
        except (EOFError, OSError):
            return None
        return results

    def stop(self) -> None:
        os.kill(self._pid, signal.SIGKILL)  # it holds nothing that needs cleaning up
        os.waitpid(self._pid, 0)
        self.connection.close()
