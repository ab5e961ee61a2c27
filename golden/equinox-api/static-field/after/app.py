import equinox as eqx


class Scale(eqx.Module):
    factor: int = eqx.field(default=2, static=True)
