import chex


def compare(a, b):
    chex.assert_tree_all_finite(a)
    chex.assert_trees_all_close(a, b)
