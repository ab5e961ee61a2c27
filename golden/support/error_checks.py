"""For the checks of `error-context-mesh`. Good input alone proves nothing: a lost error is silent."""

import contextlib
import io
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from jax._src.error_check import JaxValueError


def rejects(message, function, *args):
    try:
        function(*args)
    except JaxValueError as error:
        assert message in str(error), error
    else:
        raise AssertionError(f"bad input was accepted; expected {message!r}")


def verify_roots(run, message="negative"):
    """`run(a, b)` gives both square roots and rejects a negative entry in either, on a second entry."""
    a = np.arange(1, 9, dtype="float32")
    b, bad = a + 1, a - 2
    np.testing.assert_allclose(np.asarray(run(a, b)), np.sqrt([a, b]), rtol=1e-5)
    rejects(message, run, a, bad)
    rejects(message, run, bad, b)


def in_new_thread(function, *args):
    """A thread starts with no error state and no mesh, as a process does."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def run_script(name, *arguments):
    """The numbers that a module prints when it is run as a script."""
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", [name, *arguments]), contextlib.redirect_stdout(printed):
        in_new_thread(runpy.run_module, name, None, "__main__")
    return [float(word) for word in printed.getvalue().split()]
