"""Reading errors and warnings out of a log, a line at a time. The log is only ever treated as text."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from jaxfix.codemods.analysis.facts import Site
from jaxfix.codemods.observe.log_text import LONGEST_LINE, lines_of

NOTEBOOK_CELL = "<cell>"

_LONGEST_PREFIX = 400
_MOST_FRAMES, _MOST_MESSAGE_LINES, _MOST_STREAMS = 400, 12, 512

_CLOCK = re.compile(r"\d+(?:[-/:.,T ]\d+)+Z?|[|│+]|\bE\b")
_WORTH_READING = re.compile(r"Error|Warning|Exception|Trace|\.py|File |In ?\[|<ipython|___|-> ")
_START = re.compile(r"Traceback \(most recent call last\)|_{3,} .* _{3,}$")
_CELL_FILE = re.compile(r"\bipython-input-|ipykernel_\d+[/\\]|<command-")
_PATH = r"(?<![^\s\"'\]>|])(?P<path>[^\s\"'\[\]<>|]{1,400}\.py|<ipython-input-[\w-]+>)"
_FRAMES = (
    re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?'),
    # IPython's.
    re.compile(r"File (?P<path>\S.{0,400}?\.py):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]+)|$)"),
    re.compile(r"(?:(?:Cell|Input) In ?\[[\d ]*\]|File <command-[\d-]+>)(?:, line (?P<line>\d{1,9}))?"),
    re.compile(r"(?P<path><ipython-input-[\w-]+>) in "),
    re.compile(
        _PATH + r":(?P<line>\d{1,9})(?::? in (?P<function>[\w.<>]+)[\s│]*|:(?: (?P<kind>[A-Z]\w+))?\s*)$"
    ),
    # Older IPython's, in which the arrow has the line.
    re.compile(_PATH + r" in (?P<function>[\w.<>]+|<cell line: \d+>)(?:\(.*\))?$"),
)
_ARROW = re.compile(r"(?:^|\s)(?:-*->|❱) +(?P<line>\d{1,9}) (?P<source>.*)")
_ERROR = re.compile(
    rf"(?:{_PATH}:(?P<line>\d{{1,9}}): )?(?<![\w.'\"`])(?:\w+\.){{0,8}}"
    r"(?P<kind>(?:[A-Z]\w{0,60})?(?:Error|Exception|Warning)|JaxStackTrace\w+|UnfilteredStackTrace)"
    r": +(?P<message>.*)"
)
_PLACE_IN_MESSAGE = re.compile(_PATH + r":(?P<line>\d{1,9})")
# JAX shows the frames that led to an error as a separate exception just before it.
_PREAMBLES = ("JaxStackTraceBeforeTransformation", "UnfilteredStackTrace")


class Crash(NamedTuple):
    """An error or warning in a log. Until its frames are matched, their paths are as the log spells them."""

    kind: str  # "ValueError", "DeprecationWarning"
    message: str  # on one line
    frames: tuple[Site, ...]  # outermost first, through chained tracebacks
    named: tuple[Site, ...] = ()  # the places that the message itself gives, such as a kernel's

    @property
    def text(self) -> str:
        return f"{self.kind}: {self.message}"


def read_crashes(log: BinaryIO) -> Iterator[Crash]:
    """Every error and warning, repeats included. Lines from several workers may be interleaved."""
    streams: dict[str, _Stream] = {}
    latest = _Stream("")
    for line in lines_of(log):
        if not _WORTH_READING.search(line):
            waiting = (s for s in streams.values() if s.is_waiting and s.owns(line))
            if streams and (stream := max(waiting, key=lambda s: len(s.prefix), default=None)):
                yield from stream.plain(line)
                if stream.is_idle:
                    del streams[stream.tag]
            continue
        match = _first_match(line)
        prefix = line[: match.start()] if match else ""
        tag = _tag(prefix) if match else next((s.tag for s in streams.values() if s.tag and s.owns(line)), "")
        if (
            tag not in streams
            and match
            and match.re in (_ERROR, _ARROW)
            and not match["line"]
            and latest.frames
        ):
            tag = latest.tag  # a logger may put its prefix on the first line of a traceback only
        latest = streams[tag] = streams.pop(tag) if tag in streams else _Stream(tag)
        yield from latest.take(line, match, prefix)
        if latest.is_idle or len(streams) > _MOST_STREAMS:
            yield from streams.pop(tag if latest.is_idle else next(iter(streams))).finish()
    for stream in streams.values():
        yield from stream.finish()


@lru_cache(maxsize=512)  # a failing job repeats its traceback
def _first_match(line: str) -> re.Match[str] | None:
    head = line[: _LONGEST_PREFIX * 3]
    found = [match for pattern in (_START, *_FRAMES, _ARROW) if (match := pattern.search(head))]
    if error := _ERROR.search(head):
        found.insert(0, _ERROR.match(line, error.start()) or error)
    return min(found, key=lambda match: match.start(), default=None)


def _tag(prefix: str) -> str:
    """What tells one worker's lines from another's: the prefix without its clock."""
    return "".join(_CLOCK.sub("", prefix[:_LONGEST_PREFIX]).split())


class _Stream:
    """The traceback that one worker is in the middle of writing."""

    def __init__(self, tag: str) -> None:
        self.tag, self.prefix = tag, ""
        self.frames: deque[Site] = deque(maxlen=_MOST_FRAMES)
        self._inner: list[Site] = []
        self._kind, self._message = "", list[str]()
        self._wants_source = False

    @property
    def is_waiting(self) -> bool:
        return bool(self._kind) or self._wants_source

    @property
    def is_idle(self) -> bool:
        return not (self._kind or self.frames or self._inner)

    def owns(self, line: str) -> bool:
        return not self.tag or _tag(line[: len(self.prefix)]) == self.tag

    def take(self, line: str, match: re.Match[str] | None, prefix: str) -> Iterator[Crash]:
        if match is None or (self._wants_source and match.re is _ERROR and self._is_source(line)):
            yield from self.plain(line)
            return
        found = match.groupdict()
        if match.re is _ARROW:
            if self.frames and not self._kind:
                source = found["source"].replace("│", " ").strip()
                self.frames[-1] = self.frames[-1]._replace(line=int(found["line"]), source=source)
            return
        if match.re is not _ERROR and self._kind and found.get("kind") == self._kind:
            self.frames.append(_frame(found))  # pytest gives the innermost place after the message
            yield from self.finish()
            return
        yield from self.finish()
        self.prefix, self._wants_source = prefix, False
        if match.re is _START:
            self.frames.clear()
        elif match.re is _ERROR:
            self._kind, self._message = found["kind"], [found["message"]]
            if found["path"]:  # a warning, or pytest's one-line form
                self.frames.clear()
                self.frames.append(_frame(found))
                self._wants_source = self._kind.endswith("Warning")
        else:
            self.frames.append(_frame(found))
            self._wants_source = match.re is _FRAMES[0] or (match.re is _FRAMES[4] and ": in " in match[0])

    def plain(self, line: str) -> Iterator[Crash]:
        text = line[len(self.prefix.rstrip()) :] if self.tag or _CLOCK.search(self.prefix) else line
        if self._wants_source and self.frames and (text.startswith("  ") or not self._kind):
            self.frames[-1] = self.frames[-1]._replace(source=text.strip() if text[:1].isspace() else "")
            self._wants_source = False
            yield from self.finish()
        elif self._kind:
            is_over = text.strip().startswith(("The above exception", "During handling", "-----", "====="))
            self._message += [] if is_over else [text]
            if is_over or len(self._message) > _MOST_MESSAGE_LINES:
                yield from self.finish()

    def _is_source(self, line: str) -> bool:
        """Code such as `except KeyError: pass` is indented beyond its frame, and an error line is not."""
        return line[len(self.prefix) :].startswith("  ") and not self._kind and not line.startswith("E ")

    def finish(self) -> Iterator[Crash]:
        kind, message, frames = self._kind, " ".join(" ".join(self._message).split()), list(self.frames)
        if not kind:
            return
        self._kind, self._message, self._wants_source = "", [], False
        self.frames.clear()
        if kind in _PREAMBLES:
            self._inner = frames
            return
        named = [_frame(place.groupdict()) for place in _PLACE_IN_MESSAGE.finditer(message[:LONGEST_LINE])]
        inner, self._inner = self._inner, []
        is_import = kind in ("ImportError", "ModuleNotFoundError")
        yield Crash(kind, message, tuple(frames + inner), () if is_import else tuple(named[:8]))


def _frame(found: dict[str, str]) -> Site:
    path = found.get("path") or NOTEBOOK_CELL
    is_cell = _CELL_FILE.search(path)
    return Site(NOTEBOOK_CELL if is_cell else path, int(found.get("line") or 0), found.get("function") or "")
