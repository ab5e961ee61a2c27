"""Finding the range of releases that run, in few trials."""

from collections.abc import Callable, Sequence


def running_range(
    releases: Sequence[str], runs: Callable[[str], bool], guess: int | None = None
) -> tuple[str, str] | None:
    """The ends of the newest stretch of releases that run. `guess` is where it starts on a newer JAX."""
    last = len(releases) - 1
    starts = dict.fromkeys([last, *([] if guess is None else [guess]), last - 1, last - 3, last - 7])
    good = next((index for index in starts if 0 <= index <= last and runs(releases[index])), None)
    if good is None:
        return None
    newest = _boundary(good, last + (good == last), lambda index: runs(releases[index]))
    if guess is not None and guess < good and runs(releases[guess]):
        good = guess
    step = 1
    while good - step >= 0 and runs(releases[good - step]):
        good, step = good - step, step * 3
    oldest = _boundary(good, max(good - step, -1), lambda index: runs(releases[index]))
    return releases[oldest], releases[newest]


def _boundary(good: int, bad: int, runs: Callable[[int], bool]) -> int:
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if runs(middle) else (good, middle)
    return good
