from equinox.nn import Identity

same = Identity()
