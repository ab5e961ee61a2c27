import orbax.checkpoint as ocp


def round_trip(state, step):
    saver = ocp.PyTreeCheckpointer()
    saver.save(f"saved/{step}", state)
    return saver.restore(f"saved/{step}")
