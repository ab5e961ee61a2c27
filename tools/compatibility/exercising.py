"""Runs in an environment with one JAX: reads exercises from stdin, and answers each with its error, if any.

JAX is imported once, and each exercise runs in a fork of that process.
"""

import json
import os
import signal
import sys
import tempfile

import jax
import jax.numpy as jnp

CPU_SECONDS = 90


def error_of(exercise: str, folders: list[str]) -> str:
    sys.path[:0] = folders
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with tempfile.TemporaryDirectory() as folder:
            names = {"jax": jax, "jnp": jnp, "x": jnp.ones(3), "key": jax.random.PRNGKey(0), "folder": folder}
            exec(exercise, names)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"[:300]
    return ""


for request in sys.stdin:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.write(writing, json.dumps(error_of(*json.loads(request))).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as answer:
        print(answer.read() or json.dumps("the process died"), flush=True)
    os.waitpid(child, 0)
