"""`--shard K/N`: one of N disjoint parts of a migration."""

from __future__ import annotations

import os
from binascii import crc32

from jaxfix.codemods.editing.batch import linked_files
from jaxfix.codemods.engine.pipeline import Migration
from jaxfix.codemods.sources.discovery import common_folder, relative_path


def shard_of(migration: Migration, part: int, parts: int) -> Migration:
    """A fresh migration limited to one part.

    A file's part follows from its name within the project, so it is the same on every machine and stays the
    same as other parts are merged. Files that a fix ties together go with the first of them. To learn those
    ties, every fix of any grade is tried in memory first.
    """
    offered = list(migration.findings)
    migration.run(lambda finding, _: finding.fix)
    links = linked_files(finding.paths for finding in offered + migration.fixed)
    top = common_folder(migration.plan.roots)

    def is_kept(path: str) -> bool:
        name = relative_path(links.get(path, (path,))[0], top).replace(os.sep, "/")
        return crc32(os.fsencode(name)) % parts == part - 1

    return migration.restarted({path: s for path, s in migration.plan.selection.items() if is_kept(path)})
