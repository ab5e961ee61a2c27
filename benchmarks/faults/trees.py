"""Read a fault's folder, and build the source tree that holds the fault."""

import compileall
import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from platformdirs import user_cache_path

HERE = Path(__file__).resolve().parent
CACHE = user_cache_path("jaxfix-faults") / "v1"


class Edit(NamedTuple):
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Fault:
    """One `fault.toml`. README.md gives the meaning of each key."""

    folder: Path
    about: str
    project: str
    take: list[str]
    driver: str
    error: str
    values: str
    edits: list[Edit]
    repairs: list[Edit]
    into: str | None = None
    placed: list[str] | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        keys: dict[str, Any] = tomllib.loads((folder / "fault.toml").read_text())
        edits, repairs = ([Edit(**edit) for edit in keys.pop(key, [])] for key in ("edit", "repair"))
        return cls(folder, edits=edits, repairs=repairs, **keys)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def rule(self) -> str:
        return self.folder.parent.name

    @property
    def command(self) -> list[str]:
        runner = ["-m", "pytest", "-q"] if self.driver.startswith("test_") else []
        return [sys.executable, *runner, self.driver]


def faults(part: str) -> list[Fault]:
    found = HERE.glob(f"{'*' if part == 'all' else part}/*/*/fault.toml")
    return sorted((Fault.read(path.parent) for path in found), key=lambda fault: (fault.rule, fault.name))


def fetch(project: str) -> Path:
    [pin] = [line for line in (HERE / "projects.txt").read_text().split() if line.startswith(f"{project}==")]
    folder = CACHE / "projects" / pin
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        flags = ["--no-deps", "--no-compile", "--ignore-requires-python", "--only-binary", ":all:"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # a broken download is never kept
            target = Path(scratch, pin)
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-q", *flags, "-t", target, pin], check=True
            )
            target.rename(folder)
    return folder


def build(fault: Fault, tree: Path, *, repaired: bool = False) -> Path:
    source = fetch(fault.project)
    for name in fault.take:
        target = tree / (Path(fault.into, Path(name).name) if fault.into else name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if (source / name).is_dir():
            compileall.compile_dir(source / name, quiet=2)  # once, not in every copy
            shutil.copytree(source / name, target)
        else:
            shutil.copy(source / name, target)
        # Part of a project gets empty packages round it: the real ones import much that is not installed.
        for package in target.relative_to(tree).parents[:-1]:
            (tree / package / "__init__.py").touch()
    shutil.copytree(fault.folder, tree, dirs_exist_ok=True, ignore=shutil.ignore_patterns("fault.toml"))
    for edit in fault.edits + (fault.repairs if repaired else []):
        text = (tree / edit.file).read_text()
        if (count := text.count(edit.old)) != 1:
            raise ValueError(f"{fault.name}: {edit.file} has {edit.old!r} {count} times, not once")
        (tree / edit.file).write_text(text.replace(edit.old, edit.new))
    return tree


def sources(tree: Path) -> dict[str, bytes]:
    """The files that a rewrite could change, without the caches that running the code leaves."""
    names = sorted(path.relative_to(tree) for path in tree.rglob("*") if path.is_file())
    return {
        name.as_posix(): (tree / name).read_bytes()
        for name in names
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
