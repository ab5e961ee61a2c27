import jax
from app import build

net = build()
assert [layer.get_value() for layer in net.path()] == [5, 4]
assert sorted(jax.tree.leaves(net)) == [1, 1, 2, 3, 4, 5, 6, 7]
