"""What a list of requirements used to install, and on the target does not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.checking.finding import Finding, Place, place_in
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.fix import Edit
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.document import Document, is_plain_text
from jaxfix.codemods.sources.parsing import line_starts
from jaxfix.codemods.sources.requirements import Declaration, spans
from jaxfix.codemods.upgrades import PINS

_FIRST_WITHOUT_SCIPY = (0, 12, 2)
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
            importer = name not in installed and _importer(project, document, name)
            if importer:
                installed.append(name)
                start, _, end = spans(document.code, [entry]).get(id(entry), (0, 0, 0))
                message = (
                    f"{display_name(importer)} imports {name}, which {entry.name} no longer requires. "
                    "Add it to the requirements."
                )
                finding = Finding(
                    PINS.name,
                    place(document, start, end),
                    message,
                    severity="warning",
                    reason="not-one-piece",
                )
                yield finding, _added(document, entry, start, name) if end else None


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
    if library == "jax":
        return ["scipy"] * (settings.target >= _FIRST_WITHOUT_SCIPY)
    releases = compatibility.releases(library)
    before = {name for release in releases for name in compatibility.requires(library, release)}
    return [name for name in compatibility.libraries() if name in before and name != "numpy"]


def _importer(project: Project, document: Document, distribution: str) -> str:
    folder = os.path.dirname(document.path).removesuffix(f"{os.sep}requirements") + os.sep
    package = distribution.replace("-", "_")
    if project.find_file(package, document.path):
        return ""
    statement = re.compile(rb"(?m)^(import|from) %b\b" % package.encode())  # an indented one may be optional
    paths = (
        path
        for path in project.files_naming(f"import {package}", f"from {package}")
        if path.startswith(folder)
    )
    return next((path for path in paths if statement.search(project.code(path))), "")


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
