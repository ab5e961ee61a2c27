import orbax.checkpoint as ocp


def manager():
    return ocp.CheckpointManager("/checkpoints/run")
