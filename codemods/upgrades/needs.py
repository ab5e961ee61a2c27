"""What a list of requirements used to install and on the target does not, or installs and must not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.finding import Finding, Place, place_in
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.fix import Edit
from jaxfix.codemods.sources.discovery import display_name, is_requirements, listing
from jaxfix.codemods.sources.document import Document, is_plain_text
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import line_starts
from jaxfix.codemods.sources.requirements import Declaration, declarations, spans
from jaxfix.codemods.upgrades import PINS

_FIRST_WITHOUT_SCIPY = (0, 12, 2)
_IMPORTED_BY = {"scipy": ("jax.experimental.sparse", "e3nn_jax")}  # which do not require it
# Each pattern, the first JAX without such an extra, and its successor.
_LOST_EXTRAS = (
    (rb"cuda11[-_]local", (0, 4, 26), "cuda12-local"),
    (rb"cuda1[01](?![-_]local)[\w-]*", (0, 4, 26), "cuda12"),
    (rb"cuda12[-_]pip", (0, 6, 0), "cuda12"),
)


def place(document: Document, start: int, end: int) -> Place:
    line = document.code.count(b"\n", 0, start) + 1
    return place_in(document, line_starts(document.code), start, end, (line, line))


def lost_extras(
    document: Document, entries: Sequence[Declaration], settings: Settings
) -> Iterator[tuple[Finding, Edit]]:
    """An installer only warns of an unknown extra, and then installs a JAX for the CPU."""
    if b"cuda1" not in document.code or not any(e.name == "jax" and e.role != "locked" for e in entries):
        return
    for pattern, since, successor in _LOST_EXTRAS:
        written = rb"(?mi)^[^#\n]*?(?<![\w-])jax(?:\[| *= *\{[^\n]*\[)[^]\n]*?\b(%b)\b" % pattern
        for extra in re.finditer(written, document.code) if since <= settings.target else ():
            message = (
                f"JAX {format_version(settings.target)} has no extra {extra[1].decode()}, so this installs "
                f"it for the CPU alone. Change it to {successor}."
            )
            finding = Finding(PINS.name, place(document, *extra.span(1)), message, severity="warning")
            yield finding, Edit(document.path, *extra.span(1), successor.encode())


class _Cap(NamedTuple):
    library: str  # the requirement that calls for it
    uses: str  # a pattern for the code that would break
    word: str  # which such code contains
    name: str  # of what to cap
    release: str  # the first that breaks it
    fault: str


# Libraries whose later releases are another API, to which no recipes lead.
_REWRITTEN = (
    _Cap(
        "evosax",
        r"^from evosax import [(\s]*[A-Z]|\bevosax\.[A-Z]",
        "evosax",
        "evosax",
        "0.2",
        "exports no names",
    ),
    _Cap(
        "gymnax", r"^[ \t(]*(\w+, ){4}\w+\)? = .*step", "step", "gymnax", "1", "gives six values for a step"
    ),
)


def uncapped(
    project: Project, document: Document, entries: Sequence[Declaration], settings: Settings, moved: set[str]
) -> Iterator[tuple[Finding, Edit | None]]:
    """Ranges that let an installer take a release on which the code does not run."""
    required = {entry.name: entry for entry in entries if entry.role == "required"}
    for cap in (cap for cap in (*_lost_parts(settings), *_REWRITTEN) if cap.library in required):
        limits = (e for e in entries if e.role == "required" and e.name in (cap.name, f"{cap.name}lib"))
        if any(e.pin or not (e.name in moved or e.specifier.contains(cap.release)) for e in limits):
            continue
        own, path = required.get(cap.name), _first_with(project, document, cap.uses, cap.word)
        if path and (own or not _is_declared_beside(project, document, cap.name)):
            entry, bound = own or required[cap.library], f"<{cap.release}"
            message = (
                f"This allows {cap.name} {cap.release}, which {cap.fault}, so {display_name(path)} would "
                f"fail. Require {cap.name}{bound}."
            )
            start, _, end = spans(document.code, [entry]).get(id(entry), (0, 0, 0))
            edit = (
                _capped(document, own, end, bound)
                if own
                else _added(document, entry, start, cap.name + bound)
            )
            yield _warning(document, start, end, message), edit if end else None


def _lost_parts(settings: Settings) -> Iterator[_Cap]:
    """Those that run on the target, and not on the newest JAX."""
    for library in compatibility.libraries():
        for part in compatibility.lost_parts(library, known_releases()[-1]):
            if settings.target <= (last := compatibility.last_jax_for(library, part)):
                first = format_version(min(release for release in known_releases() if release > last))
                uses = rf"\b{library}\.{part}\b|from {library} import [^\n#]*\b{part}\b"
                yield _Cap(library, uses, part, "jax", first, f"does not run {library}.{part}")


def _is_declared_beside(project: Project, document: Document, *names: str) -> bool:
    """In any file of the folder, since a list may be one of several."""
    folder = os.path.dirname(document.path)
    for path in filter(is_requirements, (os.path.join(folder, each) for each in listing(folder))):
        with suppress(SourceError):
            if any(e.name in names and e.role != "locked" for e in declarations(project.document(path))):
                return True
    return False


def _capped(document: Document, entry: Declaration, end: int, bound: str) -> Edit | None:
    if entry.dialect == "conda" or entry.written == "*":
        return None
    if entry.written:
        return Edit(document.path, end, end, f",{bound}".encode())
    # A bare name has nothing to tell it from a keyword, so it must be the only one.
    pattern = rf"(?m)(?:^[ \t-]*|['\"]){entry.name}(?:\[[^]\n]*\])?(?=['\"]|[ \t]*[#;\r\n]|\Z)"
    ends = [bare.end() for bare in re.finditer(pattern.encode(), document.code)]
    return Edit(document.path, ends[0], ends[0], bound.encode()) if len(ends) == 1 else None


def _warning(document: Document, start: int, end: int, message: str) -> Finding:
    return Finding(
        PINS.name, place(document, start, end), message, severity="warning", reason="not-one-piece"
    )


def undeclared(
    project: Project, document: Document, entries: Sequence[Declaration], settings: Settings
) -> Iterator[tuple[Finding, Edit | None]]:
    """Libraries that the code imports, and that came with a requirement which no longer brings them."""
    is_script = not is_plain_text(document.path) and os.path.basename(document.path) != "setup.py"
    known = (entry for entry in entries if entry.name == "jax" or settings.library(entry.name))
    required = [entry for entry in known if entry.role == "required" and not is_script]
    installed = _installed(entries, settings) if required else []
    for entry in required:
        for name in _ever_required(entry.name, settings):
            # Of a library whose releases have stopped, only the nightly build is worth adding.
            added = name if settings.library(name) else compatibility.NIGHTLY.get(name, name)
            found = name not in installed and _importer(project, document, name)
            if found and (added == name or not _is_declared_beside(project, document, name, added)):
                installed.append(name)
                path, module = found
                start, _, end = spans(document.code, [entry]).get(id(entry), (0, 0, 0))
                through = f"{module}, and so " * (module != name.replace("-", "_"))
                message = f"{display_name(path)} imports {through}{name}, which " + (
                    f"{entry.name} no longer requires. Add it to the requirements."
                    if added == name
                    else f"is not required, and has no release that runs on this JAX. Require {added}."
                )
                edit = _added(document, entry, start, added) if end else None
                yield _warning(document, start, end, message), edit


def _installed(entries: Sequence[Declaration], settings: Settings) -> list[str]:
    """What this file and the project's others declare, and what the targets of those require."""
    names = [
        *(entry.name for entry in entries),
        *(found.distribution for found in settings.libraries if found.source),
    ]
    for name in names:
        if found := settings.library(name):
            names += [other for other in compatibility.requires(name, found.target) if other not in names]
    return names


def _ever_required(library: str, settings: Settings) -> list[str]:
    """Of the table's libraries. NumPy comes with JAX, and SciPy used to."""
    stopped = [name for name in compatibility.NIGHTLY if not settings.library(name)]
    before = {
        name
        for release in compatibility.releases(library)
        for name in compatibility.requires(library, release)
    }
    known = [name for name in compatibility.libraries() if name in before and name != "numpy"]
    return [*(["scipy"] * (settings.target >= _FIRST_WITHOUT_SCIPY) if library == "jax" else known), *stopped]


def _importer(project: Project, document: Document, distribution: str) -> tuple[str, str] | None:
    """A file that needs it, and the module through which it does."""
    package = distribution.replace("-", "_")
    for module in (package, *_IMPORTED_BY.get(package, ())):
        parent, _, name = module.rpartition(".")
        # An indented import may be optional.
        statement = rf"^(import|from) {module}\b|^from {parent} import [^\n#]*\b{name}\b"
        path = _first_with(project, document, statement, name)
        if path and not project.find_file(module.partition(".")[0], document.path):
            return path, module
    return None


def _first_with(project: Project, document: Document, pattern: str, word: str) -> str:
    """Of the source files for which a document has the requirements."""
    folder = os.path.dirname(document.path).removesuffix(f"{os.sep}requirements") + os.sep
    paths = (path for path in project.files_naming(word) if path.startswith(folder))
    return next((path for path in paths if re.search(pattern.encode(), project.code(path), re.M)), "")


def _added(document: Document, beside: Declaration, start: int, name: str) -> Edit | None:
    """A new requirement in front of another, in a list of lines or of strings."""
    code, newline = document.code, b"\r\n" if b"\r\n" in document.code else b"\n"
    lead = code[code.rfind(b"\n", 0, start) + 1 : start]
    quote = lead[-1:] if lead.endswith((b'"', b"'")) else b""
    is_ambiguous = quote and not beside.written and code.count(quote + beside.name.encode() + quote) > 1
    if beside.dialect != "pip" or is_ambiguous:
        return None
    if re.fullmatch(rb"\s*(- )?['\"]?", lead):
        gap = quote + b"," * bool(quote) + newline + lead
    elif quote:
        gap = quote + b", " + quote
    else:
        return None
    return Edit(document.path, start, start, name.encode() + gap)
