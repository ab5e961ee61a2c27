"""Running a script under the installed JAX, on eight CPU devices, in a process of its own.

One server imports JAX and forks for each script, which saves the second or so that the import takes.
"""

import atexit
import functools
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

VERSION = metadata.version("jax")
RELEASE = tuple(int(part) for part in VERSION.split(".")[:3])
SUPPORT = Path(__file__).resolve().parent.parent / "golden" / "support"
ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
PATIENCE = 300


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str


def run(script, root, *arguments):
    """Run a file with `root` as the working folder, and with it and golden/support importable."""
    with tempfile.TemporaryDirectory() as folder:
        server = _server()
        print(
            json.dumps([str(Path(root, script)), str(root), folder, *arguments]),
            file=server.stdin,
            flush=True,
        )
        status = int(server.stdout.readline())
        return Result(status, *(Path(folder, name).read_text() for name in ("stdout", "stderr")))


def assert_passes(script, root, *arguments):
    result = run(script, root, *arguments)
    assert result.status == 0, result.stderr[-3000:]
    return result


@functools.cache
def _server():
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    server = subprocess.Popen(command, env=os.environ | ENVIRONMENT, stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    import jax  # noqa: F401  It starts no backend and no thread, so forking is safe.

    for request in sys.stdin:
        child = os.fork()
        if child == 0:
            status = _execute(*json.loads(request))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _execute(script, root, folder, *arguments):
    signal.alarm(PATIENCE)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT), number)
    os.chdir(root)
    sys.path[:0] = [root, os.path.join(root, "src"), str(SUPPORT)]
    sys.argv = [script, *arguments]
    sys.dont_write_bytecode = True
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as done:
        return int(bool(done.code))
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    _serve()
