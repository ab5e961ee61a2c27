"""What a mesh expression is: its axis names, sizes and types, and its devices. `None` means not known."""

from __future__ import annotations

import ast
import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.managers import EXIT_STACK, managers_round
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    External,
    Item,
    Items,
    Lazy,
    Operation,
    Unknown,
    Value,
    possibilities,
)
from jaxfix.codemods.analysis.versions import Version

MAKE_MESH_IS_EXPLICIT = (0, 9, 0)
ALL_DEVICES = -1  # the size of an axis that spans every device, of which there are taken to be several
# A size of -k is a kth of them, as in `jax.device_count() // k`.

_MAKERS = ("jax.make_mesh", "jax.sharding.make_mesh", "jax._src.sharding_impls.make_mesh")
_CLASSES = (
    "jax.sharding.Mesh",
    "jax._src.mesh.Mesh",
    "jax.experimental.maps.Mesh",
    "jax.interpreters.pxla.Mesh",
)
SET_MESH = frozenset(
    f"{module}.{name}"
    for module in ("jax", "jax.sharding", "jax._src.sharding_impls")
    for name in ("set_mesh", "use_mesh")
)
_DEVICE_LISTS = ("jax.devices", "jax.local_devices")
_DEVICE_COUNTS = ("jax.device_count", "jax.local_device_count")
_COPIES = ("numpy.array", "numpy.asarray", "builtins.list", "builtins.tuple")
_SPLITS = ("numpy.split", "numpy.array_split")

Sizes = tuple[int | None, ...]


class Devices(NamedTuple):
    """A slice of `jax.devices()`. A bound that does not fold is kept as its value."""

    start: int | Value = 0
    stop: int | Value | None = None
    step: int = 1


class Mesh(NamedTuple):
    names: tuple[str, ...] | None = None
    sizes: Sizes | None = None
    types: tuple[str, ...] | None = None  # "Auto", "Explicit" or "Manual"; a single one if all agree
    devices: Devices | None = None
    identity: Hashable = None  # tells apart the meshes that are not wholly known

    @property
    def is_explicit(self) -> bool:
        return self.types == ("Explicit",)

    @property
    def is_auto(self) -> bool:
        return self.types == ("Auto",)

    @property
    def rank(self) -> int | None:
        known = self.names if self.names is not None else self.sizes
        return None if known is None else len(known)

    @property
    def device_count(self) -> int | None:
        if self.sizes is None or not all(size and size > 0 for size in self.sizes):
            return None
        return math.prod(size for size in self.sizes if size)

    def __str__(self) -> str:
        if not self.names:
            return "no mesh" if self.names == () else "a mesh"
        sizes = self.sizes if self.sizes and len(self.sizes) == len(self.names) else [None] * len(self.names)
        axes = (f"{n}={size}" if size and size > 0 else n for n, size in zip(self.names, sizes, strict=True))
        return f"mesh ({', '.join(axes)})"


NO_MESH = Mesh((), (), (), Devices())
_EVERY_DEVICE = (ALL_DEVICES,), Devices()


def axis_types(types: tuple[str, ...]) -> tuple[str, ...]:
    return types[:1] if len(set(types)) == 1 else types


def is_mesh(value: Value) -> bool:
    return isinstance(value, Call) and value.name in _MAKERS + _CLASSES


def meshes_of(analysis: Analysis, mesh: Lazy, release: Version) -> list[Mesh]:
    """Each mesh that an expression may be, under a JAX release. `None` is `NO_MESH`."""
    options = possibilities(analysis.value(mesh))
    return list(dict.fromkeys(_mesh(analysis, option, release) for option in options))


def current_mesh(analysis: Analysis, start: Expr, also: Collection[str] = ()) -> Lazy | None:
    """What the `set_mesh` round an expression, or round the calls that lead to it, is given.

    It is `Const(None)` if there is none, and None if that is not known. `also` are other such managers.
    """
    expr: Expr | None = start
    while expr:
        module, statement = expr.module, expr.module.statement(expr.node)
        for manager, is_certain in managers_round(module, expr.node):
            value = analysis.value(expr.at(manager))
            if not isinstance(value, Call) or not value.name or _is_filled_elsewhere(value):
                return None
            if value.name in (*SET_MESH, *also) and (given := value.argument(0, "mesh")):
                return given if is_certain else None
        last = None  # of the global calls in the expression's own block
        for call in map(module.statement, module.occurrences("set_mesh")):
            match call:
                case ast.Expr(ast.Call(_, [mesh])) if call in module.block_of(statement):
                    last = expr.at(mesh) if call.lineno < statement.lineno else last
        if last:
            return last
        expr = expr.frame.site if expr.frame else None
    return Const(None)


def _is_filled_elsewhere(manager: Call) -> bool:
    """Whether it is an `ExitStack` that is made in another place, or handed to other code."""
    if manager.name != EXIT_STACK or manager.site is None:
        return False
    module, item = manager.site.module, manager.site.module.parent(manager.site.node)
    binding = (
        binding_of(module, item.optional_vars)
        if isinstance(item, ast.withitem) and item.optional_vars
        else None
    )
    return binding is None or not all(
        isinstance(module.parent(use), ast.Attribute) for use in uses_of(binding)
    )


def device_groups(analysis: Analysis, iterable: Lazy) -> tuple[Value, ...]:
    """The first two of the devices, or of the parts that they are split into."""
    value = analysis.value(iterable)
    is_split = isinstance(value, Call) and value.name in (*_DEVICE_LISTS, *_SPLITS)
    return (Item(value, Const(0)), Item(value, Const(1))) if is_split else ()


def axes_differ(one: Mesh, other: Mesh) -> bool | None:
    """Whether two meshes differ in the names, sizes or types of their axes. Traces are cached by these."""
    if one == other:
        return False
    if NO_MESH in (one, other):
        return True
    pairs = [(one.names, other.names), (one.types, other.types), (one.rank, other.rank)]
    if any(a is not None and b is not None and a != b for a, b in pairs):
        return True
    sizes = [_sizes_differ(a, b) for a, b in zip(one.sizes or [None], other.sizes or [None], strict=False)]
    if any(sizes):
        return True
    return None if None in sizes or any(None in pair for pair in pairs) else False


def devices_differ(one: Mesh, other: Mesh) -> bool | None:
    """Whether two meshes span other devices, or the same ones in another order."""
    if one == other:
        return False
    if one.device_count and other.device_count and one.device_count != other.device_count:
        return True
    if None not in (shares := {_share(one), _share(other)}) and len(shares) == 2:
        return True
    a, b = one.devices, other.devices
    if a is None or b is None:
        return None
    if a == b:
        return False
    if a.step != b.step or a.stop == b.start or b.stop == a.start:
        return True
    if 1 in shares and isinstance(a.stop or b.stop, int):  # whoever picks some devices means fewer than all
        return True
    if isinstance(a.start, int) and isinstance(b.start, int) and min(a.start, b.start) >= 0:
        return a.start != b.start or (False if one.device_count and other.device_count else None)
    return None


def _share(mesh: Mesh) -> float | None:
    """The part of all devices that a mesh spans, if one of its sizes is given as a part."""
    sizes = [size for size in mesh.sizes or () if size]
    parts = [size for size in sizes if size < 0]
    is_known = len(parts) == 1 and None not in (mesh.sizes or ())
    return math.prod(size for size in sizes if size > 0) / -parts[0] if is_known else None


def _sizes_differ(one: int | None, other: int | None) -> bool | None:
    if one is None or other is None:
        return None
    if (one < 0) != (other < 0):
        return True if {one, other} == {ALL_DEVICES, 1} else None
    return one != other


def _mesh(analysis: Analysis, value: Value, release: Version) -> Mesh:
    if value == Const(None):
        return NO_MESH
    match value:
        case Attribute(sharding, "mesh") if given := _mesh_of_sharding(analysis, sharding):
            value = analysis.value(given)
        case Call(Attribute(original, "update"), (), (("axis_types", kinds),)) if is_mesh(original):
            changed = _types(analysis, kinds, None)
            mesh = _mesh(analysis, original, release)._replace(types=changed)
            return mesh if changed and mesh.identity is None else mesh._replace(identity=value)
    if not isinstance(value, Call) or not is_mesh(value):
        return Mesh(identity=value)
    names = analysis.constant(value.argument(1, "axis_names"))
    names = (names,) if isinstance(names, str) else names if isinstance(names, tuple) else None
    if value.name in _MAKERS:
        sizes = _sizes(analysis, value.argument(0, "axis_shapes", "axis_sizes"))
        given = value.argument(None, "devices")
        is_default = given is None or analysis.value(given) == Const(None)
        devices = _layout(analysis, given)[1] if given and not is_default else Devices()
        default_type = "Explicit" if release >= MAKE_MESH_IS_EXPLICIT else "Auto"
    else:
        sizes, devices = _layout(analysis, value.argument(0, "devices"))
        default_type = "Auto"
    if value.open:  # `**options` may hold the devices and the types
        devices = devices if value.name in _CLASSES or "devices" in value.keywords else None
    types = _types(analysis, value.argument(2, "axis_types"), None if value.open else default_type)
    mesh = Mesh(names, sizes, types, devices)
    return mesh._replace(identity=value) if None in (*mesh[:4], *(sizes or ())) else mesh


def _mesh_of_sharding(analysis: Analysis, sharding: Value) -> Lazy | None:
    match sharding:
        case Call(External("jax.NamedSharding" | "jax.sharding.NamedSharding")):
            return sharding.argument(0, "mesh")
        case Attribute(Call(External("jax.device_put")) as put, "sharding"):
            made = analysis.value(put.argument(1, "device") or Const(None))
            return _mesh_of_sharding(analysis, made) if isinstance(made, Call) else None
    return None


def _types(analysis: Analysis, given: Lazy | None, default: str | None) -> tuple[str, ...] | None:
    value = analysis.value(given) if given else Const(None)
    if value == Const(None):
        return (default,) if default else None
    node = analysis.definition(given) if isinstance(given, Expr) else None
    match node and node.node:  # one type, repeated an unknown number of times
        case ast.BinOp(ast.Tuple([only]) | ast.List([only]), ast.Mult()) if node:
            value = analysis.value(node.at(only))
        case ast.ListComp(only) | ast.Call(ast.Name("tuple"), [ast.GeneratorExp(only)]) if node:
            value = analysis.value(node.at(only))
    items = value.items if isinstance(value, Items) and not value.open else (value,)
    found = [analysis.name(item).rpartition(".AxisType.") for item in items]
    return (
        axis_types(tuple(kind for *_, kind in found)) if found and all(dot for _, dot, _ in found) else None
    )


def _sizes(analysis: Analysis, shape: Lazy | None) -> Sizes | None:
    value = analysis.value(shape) if shape else None
    if isinstance(value, Const):
        value = Items([value])
    if not isinstance(value, Items) or value.open:
        return None
    return tuple(_size(analysis, analysis.value(item)) for item in value.items)


def _size(analysis: Analysis, value: Value) -> int | None:
    match value:
        case Const(int(size)) if size > 0:
            return size
        case Call(External(name)) if name in _DEVICE_COUNTS:
            return ALL_DEVICES
        case Call(External("builtins.len"), (devices,)) if _layout(analysis, devices)[1] == Devices():
            return ALL_DEVICES
        case Operation(ast.FloorDiv, (whole, Const(int(parts)))) if parts > 0:
            return -parts if _size(analysis, whole) == ALL_DEVICES else None
    return None


def _layout(analysis: Analysis, array: Lazy | None) -> tuple[Sizes | None, Devices | None]:
    """The shape of an array of devices, and which ones they are."""
    value = analysis.value(array) if array else None
    match value:
        case Call(External(name)) if name in _DEVICE_LISTS:
            return (ALL_DEVICES,), Devices()
        case Call(External(name), (source, *_)) if name in _COPIES:
            return _layout(analysis, source)
        case Call(External("numpy.reshape"), (source, shape)):
            return _reshaped(analysis, source, shape)
        case Call(Attribute(source, "reshape"), shape) if shape and not value.open:
            is_packed = len(shape) == 1 and not isinstance(analysis.value(shape[0]), Const)
            return _reshaped(analysis, source, shape[0] if is_packed else Items(shape))
        case Call(External("jax.experimental.mesh_utils.create_device_mesh")):
            given = value.argument(1, "devices")
            devices = _layout(analysis, given)[1] if given else Devices()
            return _sizes(analysis, value.argument(0, "mesh_shape")), devices
        case Item(source, Call(External("builtins.slice"), bounds)):
            return _sliced(analysis, source, list(map(analysis.value, bounds)))
        case Item(
            Call(External("numpy.split" | "numpy.array_split"), (source, _)) as split, Const(int(part))
        ):
            if part >= 0 and _layout(analysis, source) == _EVERY_DEVICE:
                return (None,), Devices(Item(split, Const(part)), Item(split, Const(part + 1)))
        case Item(source, Const(int(row))) if row >= 0:
            match _layout(analysis, source):
                case (_, int(length)), Devices(0, _, 1):
                    return (length,), Devices(row * length, (row + 1) * length)
                case (int(rows), None), Devices(0, None, 1) if rows > 1:  # `reshape(rows, -1)`
                    return (-rows,), Devices(value, Item(source, Const(row + 1)))
        case Items(items, _, False) if items:
            if picked := _picked(analysis, items):
                return (len(items),), picked
        case Unknown(Expr(node=ast.Subscript(base, ast.Slice(lower, upper, step))) as expr):
            ends = [analysis.value(expr.at(end)) if end else Const(None) for end in (lower, upper, step)]
            return _sliced(analysis, expr.at(base), ends)
    return None, None


def _picked(analysis: Analysis, items: Sequence[Lazy]) -> Devices | None:
    """`[devices[2], devices[3]]`, if the indices follow one another."""
    indices = []
    for item in items:
        match analysis.value(item):
            case Item(source, Const(int(index))) if _layout(analysis, source) == _EVERY_DEVICE:
                indices.append(index)
            case _:
                return None
    start, stop = indices[0], indices[-1] + 1
    return Devices(start, stop) if start >= 0 and indices == list(range(start, stop)) else None


def _reshaped(analysis: Analysis, source: Lazy, shape: Lazy) -> tuple[Sizes | None, Devices | None]:
    before, devices = _layout(analysis, source)
    sizes = _sizes(analysis, shape)
    if sizes and before == (ALL_DEVICES,) and sizes.count(1) == len(sizes) - 1:
        sizes = tuple(size or ALL_DEVICES for size in sizes)
    return sizes, devices


def _sliced(analysis: Analysis, source: Lazy, bounds: list[Value]) -> tuple[Sizes | None, Devices | None]:
    start, stop, step = (bound.value if isinstance(bound, Const) else bound for bound in bounds)
    start, step = start or 0, step or 1
    if _layout(analysis, source) != _EVERY_DEVICE or not isinstance(step, int):
        return None, None
    if not isinstance(start, int | Value) or not isinstance(stop, int | Value | None):
        return None, None
    if isinstance(start, int) and isinstance(stop, int) and min(start, stop) >= 0:
        return (len(range(start, stop, step)) or None,), Devices(start, stop, step)
    is_whole = (start, stop, abs(step)) == (0, None, 1)
    size = _size(analysis, stop) if (start, step) == (0, 1) and isinstance(stop, Value) else None
    return (ALL_DEVICES if is_whole else size,), Devices(start, stop, step)
