"""`python -m jaxfix`."""

import os
import sys

# `-m` puts the working folder first on the path, where the code to be fixed could shadow what jaxfix imports.
if sys.path[:1] == [os.getcwd()]:
    del sys.path[0]

from jaxfix.cli.main import run

run()
