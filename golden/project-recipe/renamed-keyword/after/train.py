import functools

import ops
from ops import total as add_up

rows = functools.partial(ops.total, axis=1)


def both(x):
    return add_up(rows(x), axis=0)
