import os

import orbax.checkpoint as ocp


def round_trip(state, step):
    saver = ocp.PyTreeCheckpointer()
    saver.save(os.path.abspath(f"saved/{step}"), state)
    return saver.restore(os.path.abspath(f"saved/{step}"))
