"""Each test's result, the exceptions that end a program or fail a test, and deprecation warnings."""

from __future__ import annotations

import atexit
import re
import sys
import threading
import warnings
from types import FrameType
from typing import Any

from . import recording
from .recording import OWN_FOLDER, guarded, patch, project_path, settings

_LONGEST_MESSAGE, _MOST_REPEATS = 4000, 64
_DEPRECATIONS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
_warned = [(0, 0)] * 1021  # a stack's hash and count


def install() -> None:
    # Python keeps the exception that ended the program, whatever `sys.excepthook` has become.
    atexit.register(lambda: _record_exception(getattr(sys, "last_value", None)))

    @patch(threading, "excepthook")
    def thread_failed(original: Any, failure: Any) -> None:
        _record_exception(failure.exc_value)
        original(failure)

    original = warnings.warn

    def warn(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> None:
        kind = type(message) if isinstance(message, Warning) else category
        if isinstance(kind, type) and issubclass(kind, _DEPRECATIONS) and not _is_worn(sys._getframe(1)):
            _record_warning(kind, message, sys._getframe(1))
        # Count this frame too. Python does not count the frames that it is told to skip.
        skipped = kwargs.get("skip_file_prefixes", ())
        is_counted = not skipped or not sys._getframe(1).f_code.co_filename.startswith(skipped)
        original(message, category, max(stacklevel, 2 if skipped else 1) + is_counted, *args, **kwargs)

    setattr(warnings, "warn", warn)  # noqa: B010


def _is_worn(frame: FrameType | None) -> bool:
    """Whether this very stack has warned often before. A loop must not pay for a record at each step."""
    key = 0
    while frame:
        key, frame = hash((key, id(frame.f_code), frame.f_lasti)), frame.f_back
    slot = key % len(_warned)
    if _warned[slot][0] != key:
        _warned[slot] = key, 0
    elif _warned[slot][1] >= _MOST_REPEATS:
        return True
    _warned[slot] = key, _warned[slot][1] + 1
    return False


def _beyond_the_project(frames: list[FrameType]) -> list[tuple[str, str]]:
    """The file and function of each frame after the project's last: they show who is to blame."""
    codes = [frame.f_code for frame in frames if not frame.f_code.co_filename.startswith(OWN_FOLDER)]
    last = max((index for index, code in enumerate(codes) if project_path(code.co_filename)), default=-1)
    return [(code.co_filename, code.co_name) for code in codes[last + 1 :]][-100:]


def _one_line(message: Any) -> str:
    return " ".join(str(message)[:_LONGEST_MESSAGE].split())


@guarded
def _record_warning(kind: type, message: Any, frame: FrameType | None) -> None:
    frames, data = recording.current_frames(), (kind.__name__, _one_line(message))
    if recording.is_new("warning", recording.stack_of(frames), data):
        callers: list[FrameType] = []
        while frame and frame is not frames[-1][0]:
            callers.insert(0, frame)
            frame = frame.f_back
        stack = recording.with_values(frames)
        recording.write("warning", stack=stack, data=data, beyond=_beyond_the_project(callers))


@guarded
def _record_exception(error: BaseException | None) -> None:
    if not isinstance(error, Exception) or not settings["observes"]:
        return
    running, cause = _traceback(error), error.__cause__
    if type(error).__name__ == "CollectError" and cause:  # pytest's wrapper
        _record_exception(cause)
        return
    frames, data = recording.own_frames(running), (type(error).__name__, _one_line(error))
    beyond = _beyond_the_project([frame for frame, _, _ in running])
    if cause and type(cause).__name__ == "JaxStackTraceBeforeTransformation":
        # These frames made the operation that a transformation failed on. JAX has only their lines.
        earlier = recording.own_frames((frame, line, -1) for frame, line, _ in _traceback(cause))
        known = {site[:2] for _, site in frames}
        frames += [(frame, site) for frame, site in earlier if site[:2] not in known]
    if not frames or recording.is_new("exception", recording.stack_of(frames), data):
        recording.write("exception", stack=recording.with_values(frames), data=data, beyond=beyond)
        if not re.search("StackTrace|Traceback", type(cause).__name__):  # JAX's notes on the same error
            _record_exception(cause)


def _traceback(error: BaseException) -> list[tuple[FrameType, int, int]]:
    running, link = [], error.__traceback__
    while link:
        running.append((link.tb_frame, link.tb_lineno, link.tb_lasti))
        link = link.tb_next
    return running


class _PytestPlugin:
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or (report.passed and report.when == "call"):
            recording.write("test", name=report.nodeid, passed=report.passed)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            recording.write("test", name=report.nodeid, passed=False)

    def pytest_exception_interact(self, call: Any) -> None:
        _record_exception(call.excinfo.value)


def _watch_pytest(config: Any) -> None:
    @patch(config.PytestPluginManager, "__init__")
    def create(original: Any, manager: Any, *args: Any, **kwargs: Any) -> None:
        original(manager, *args, **kwargs)
        manager.register(_PytestPlugin(), "jaxfix")

    @patch(config.ConftestImportFailure, "__init__")
    def fail(original: Any, *args: Any, **kwargs: Any) -> None:
        recording.write("test", name="conftest.py", passed=False)
        _while_handling(original, *args, **kwargs)


def _while_handling(original: Any, *args: Any, **kwargs: Any) -> Any:
    _record_exception(sys.exc_info()[1])
    return original(*args, **kwargs)


def _watch_unittest(unittest: Any) -> None:
    def add(original: Any, result: Any, test: Any, *details: Any) -> None:
        failure = details[-1] if details else None
        if failure or not details:  # a subtest that passed says nothing of its test
            recording.write("test", name=test.id(), passed=not failure)
        if failure and type(test).__name__ != "_FailedTest":
            _record_exception(failure[1])
        original(result, test, *details)

    for name in ("addSuccess", "addError", "addFailure", "addSubTest"):
        patch(unittest.TestResult, name)(add)
    patch(unittest.loader, "_make_failed_import_test")(_while_handling)

    @patch(unittest.TestLoader, "loadTestsFromName")
    def load(original: Any, loader: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(loader, name, *args, **kwargs)
        except Exception:  # only an ImportError becomes a failed test by itself
            recording.write("test", name=name, passed=False)
            raise


HOOKS = {"_pytest.config": _watch_pytest, "unittest": _watch_unittest}
