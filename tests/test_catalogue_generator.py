"""tools/catalogue, on three small made-up releases."""

import io
import sys
import tarfile
from pathlib import Path

import pytest
from harness import code

sys.path.insert(0, str(Path(__file__).parent.parent))

from tools.catalogue import archives
from tools.catalogue.history import History
from tools.catalogue.proposals import proposals
from tools.catalogue.release import Release, summarise_files

RELEASES = {
    "1.0.0": {
        "jax/__init__.py": "from jax._src.old import bound as bound, walk as walk",
        "jax/_src/old.py": "def bound(a, low=None): ...\ndef walk(tree): ...",
    },
    "1.1.0": {
        "jax/__init__.py": """
            from jax._src.old import bound as bound, walk as _walk
            _deprecations = {"walk": ("use jax.trees.walk", _walk)}
            if TYPE_CHECKING:
                unseen = _walk
            del _walk
        """,
        "jax/trees.py": "from jax._src.old import *",
        "jax/_src/old.py": """
            @partial(jit, inline=True)
            def bound(a, /, min=None, *, low=None):
                if low is not None:
                    warnings.warn("low is deprecated")
            def walk(tree): ...
        """,
    },
    "1.2.0": {
        "jax/__init__.py": "from jax._src.old import bound as bound",
        "jax/trees.py": "from jax._src.new import walk as walk",
        "jax/_src/old.py": "@mysterious\ndef bound(a): ...",
        "jax/_src/new.py": "def walk(tree): ...",
    },
}


@pytest.fixture(scope="module")
def history():
    history = History()
    for version, files in RELEASES.items():
        history.add(
            Release(version, summarise_files({path: code(text).encode() for path, text in files.items()}))
        )
    history.finish()
    return history


def test_states_signatures_and_heirs(history):
    lines = history.text(private=False).splitlines()
    assert lines[:2] == ["jaxfix-catalogue 1", "[jax]\t+1.0.0\t+1.0.0"]
    assert "walk\t+1.0.0 ~1.1.0 -1.2.0\t1.0.0(tree)\tjax.trees.walk jax._src.old.walk" in lines
    assert "bound\t=\t1.0.0(a,low=) 1.1.0(a,/,min=,*,~low=) 1.2.0" in lines
    assert not any(line.startswith("unseen") for line in lines)


def test_a_private_definition_is_followed_to_its_new_module(history):
    assert (
        "walk\t+1.0.0 -1.2.0\t\tjax.trees.walk jax._src.new.walk" in history.text(private=True).splitlines()
    )


def test_proposals_are_for_the_new_releases_only(history):
    assert '"jax.trees" = ["walk"]' in list(proposals(history, {"1.2.0"}))
    assert '["jax.bound"]\nlow = "min"' in list(proposals(history, {"1.1.0"}))
    assert not any("walk" in line for line in proposals(history, {"1.0.0"}))


def test_an_archive_is_downloaded_once(tmp_path, monkeypatch):
    def download(package, release, folder):
        with tarfile.open(folder / "jax-1.0.0.tar.gz", "w:gz") as tar:
            for name in ("jax/api.py", "setup.py", "jax/README"):
                tar.addfile(tarfile.TarInfo(f"jax-1.0.0/{name}"), io.BytesIO())
        return folder / "jax-1.0.0.tar.gz"

    monkeypatch.setattr(archives, "_download", download)
    assert archives.sources("jax", "jax", "1.0.0", tmp_path) == {"jax/api.py": b""}
    monkeypatch.delattr(archives, "_download")
    assert archives.sources("jax", "jax", "1.0.0", tmp_path) == {"jax/api.py": b""}
