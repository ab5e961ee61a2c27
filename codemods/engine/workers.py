"""Running one function over many items in several processes. A worker that dies costs one item."""

from __future__ import annotations

import gc
import os
import signal
import sys
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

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
    """Where there is no `fork`, the function and the items are pickled, once for each worker."""
    if min(jobs, len(items)) < 2:
        yield from ((item, function(item)) for item in items)
        return
    from multiprocessing.connection import wait

    size = max(1, min(_LARGEST_SHARE, len(items) // (jobs * 8)))
    shares = [range(start, min(start + size, len(items))) for start in range(0, len(items), size)]
    workers: dict[Any, _Worker] = {}
    with _stopping(workers.values()):
        while shares or workers:
            while shares and len(workers) < jobs:
                worker = _Worker(function, items, list(workers))
                workers[worker.connection] = worker
                worker.give(shares.pop(len(shares) * (len(workers) - 1) // jobs))
            for connection in wait(list(workers)):
                worker = workers[connection]
                share, results = worker.share, worker.receive()
                if results is None and len(share) > 1:  # one at a time, to find the item at fault
                    shares += (range(index, index + 1) for index in share)
                    shares.sort(key=attrgetter("start"))
                elif results is None:
                    yield items[share.start], on_death(items[share.start])
                if results is not None and shares:
                    worker.give(shares.pop(_next_to(share, shares)))
                else:
                    workers.pop(connection).stop()
                yield from zip((items[index] for index in share), results or (), strict=False)


def _next_to(done: range, shares: list[range]) -> int:
    """Neighbouring files import the same modules, so a worker keeps to its part of the tree while it can."""
    following = bisect_left(shares, done.stop, key=attrgetter("start"))
    goes_on = following < len(shares) and shares[following].start == done.stop
    return following if goes_on else following - 1


@contextmanager
def _stopping(workers: Collection[_Worker]) -> Iterator[None]:
    """No worker outlives the block, even if a job runner ends this process alone."""

    def stop() -> None:
        for worker in workers:
            worker.stop()

    def stop_and_end(number: int, _: FrameType | None) -> None:
        stop()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with suppress(ValueError):  # only the main thread may handle signals
        for number in (number for number in numbers if signal.getsignal(number) == signal.SIG_DFL):
            signal.signal(number, stop_and_end)
    try:
        yield
    finally:
        stop()
        for number in (number for number in numbers if signal.getsignal(number) is stop_and_end):
            signal.signal(number, signal.SIG_DFL)


class _Worker:
    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any], others: list[Connection]
    ) -> None:
        import multiprocessing

        can_fork = hasattr(os, "fork")
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        self.connection, remote = context.Pipe()
        self.share = range(0)
        inherited = [self.connection, *others] if can_fork else []
        arguments = remote, inherited, function, items, sys.getrecursionlimit(), gc.isenabled()
        self._process = context.Process(target=_serve, args=arguments)
        with _interrupts_blocked() if can_fork else _callers_code_hidden():
            self._process.start()
        remote.close()

    def give(self, share: range) -> None:
        self.share = share
        with suppress(OSError):  # it has died, which `receive` will find
            self.connection.send(share)

    def receive(self) -> list[Any] | None:
        try:
            results: list[Any] = self.connection.recv()
        except (EOFError, OSError):
            return None
        return results

    def stop(self) -> None:
        self._process.kill()  # it holds nothing that needs cleaning up
        self._process.join()
        self.connection.close()


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C reaches the whole group. It stays blocked in a worker that is forked here."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _callers_code_hidden() -> Iterator[None]:
    """A spawned Python would run the calling script again, and import from the folder that is being fixed."""
    main, before = sys.modules["__main__"], os.environ.get("PYTHONSAFEPATH", "")
    sys.modules["__main__"], os.environ["PYTHONSAFEPATH"] = ModuleType("__main__"), "1"
    try:
        yield
    finally:
        sys.modules["__main__"], os.environ["PYTHONSAFEPATH"] = main, before


def _serve(
    remote: Connection,
    inherited: list[Connection],
    function: Callable[[Any], Any],
    items: Sequence[Any],
    recursion_limit: int,
    collects_garbage: bool,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.setrecursionlimit(recursion_limit)
    if not collects_garbage:
        gc.disable()
    for connection in inherited:  # else it would never see the end of its own
        connection.close()
    try:
        while True:
            remote.send([function(items[index]) for index in remote.recv()])
    except Exception as error:
        if os.environ.get("JAXFIX_DEBUG") and not isinstance(error, EOFError | ConnectionError):
            raise
