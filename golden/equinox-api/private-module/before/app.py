from equinox.nn.linear import Identity

same = Identity()
