import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["JAXFIX_DEBUG"] = "1"  # a rule's own bug fails the test, and is not turned into a message
for variable in ("FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX"):
    os.environ.pop(variable, None)

_COMMON = {
    "deadline": None,
    "database": None,
    "derandomize": True,
    "suppress_health_check": list(HealthCheck),
}
settings.register_profile("quick", max_examples=20, **_COMMON)
settings.register_profile("long", max_examples=300, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    os.environ["JAXFIX_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def tree(tmp_path):
    from harness import Tree

    return Tree(tmp_path.resolve())


@pytest.fixture
def stand_in_jax(tree, monkeypatch):
    """For tests that start many Pythons, and need only a release number and a name that has gone."""
    site = type(tree)(tree.root / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(site.root), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return site.write(
        {
            "jax/__init__.py": "from jax import tree, tree_util\n",
            "jax/version.py": '_version = "0.10.1"\n',
            "jax/tree_util.py": "tree_leaves = list\n",
            "jax/tree.py": "leaves = list\n",
        }
    )
