"""Python imports this at start-up. It starts the probe, then the `sitecustomize` that it hides."""

import os
import sys

_folder, _own = os.path.dirname(__file__), sys.modules.get("sitecustomize")

if __name__ == "sitecustomize" and _own:
    if tuple(sys.version_info) >= (3, 9) and "_jaxfix_probe" not in sys.modules:
        __import__("_jaxfix_probe.startup").startup.start(_folder)
    sys.path[:] = [_entry for _entry in sys.path if _entry != _folder]
    del sys.modules["sitecustomize"]
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if "sitecustomize" not in str(_error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _own)
