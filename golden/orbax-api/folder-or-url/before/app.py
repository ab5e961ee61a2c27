import orbax.checkpoint as ocp


def save(folder, state):
    ocp.PyTreeCheckpointer().save(folder, state)


def save_locally(state):
    save("saved", state)


def save_to_bucket(state):
    save("gs://bucket/saved", state)
