import equinox as eqx


class Scale(eqx.Module):
    factor: int = eqx.static_field(default=2)
