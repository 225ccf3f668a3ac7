"""What PyTorch and JAX both need to know about an op: its arguments, shapes and gradients."""

from polykern import _core
from polykern.errors import ArgumentError, Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence
    from typing import Any

    Make = Callable[[tuple[Any, ...], Any], Any]

definitions: "dict[str, Definition]" = {}

_SEQUENCES = (list, tuple)
_BACKWARD_EXTRAS = ("grad", "result", "needs")


def flatten(value: "Any") -> "list[Any]":
    """What nested lists and tuples hold, apart from None."""
    if not isinstance(value, _SEQUENCES):
        return [] if value is None else [value]
    leaves = []
    for item in value:
        if isinstance(item, _SEQUENCES):
            leaves += flatten(item)
        elif item is not None:
            leaves.append(item)
    return leaves


def map_leaves(change: "Callable[[Any], Any]", value: "Any") -> "Any":
    if not isinstance(value, _SEQUENCES):
        return None if value is None else change(value)
    items = [map_leaves(change, item) for item in value]
    return items if isinstance(value, list) else tuple(items)


def unflatten(like: "Any", leaves: "Iterator[Any]") -> "Any":
    if isinstance(like, _SEQUENCES):
        return map_leaves(lambda _: next(leaves), like)
    return None if like is None else next(leaves)


def leaf_types(outer: "_core.Type") -> "list[_core.Type]":
    return [leaf for item in outer.items for leaf in leaf_types(item)] or [outer]


class Definition:
    """Dynamo reads the attributes that `bind` and `returned` use, so those are plain values."""

    def __init__(
        self,
        op: "Callable[..., Any]",
        shape: "Callable[..., Any] | None",
        backward: "Callable[..., dict[str, Any]] | None",
        name: str | None,
        module: str,
    ) -> None:
        self.op, self.shape, self.backward = op, shape, backward
        self.signature = signature = _core.signature(op)
        self.label = signature.name
        self.names = tuple(parameter.name for parameter in signature.parameters)
        self.defaults = {p.name: p.default for p in signature.parameters if p.has_default}
        self.returns = signature.result.kind != "None"
        self.kinds: dict[str, str] = {}
        """That of each parameter's items, however they are nested."""
        self.written: dict[str, int] = {}
        """The position of each parameter that the op writes."""
        for index, parameter in enumerate(signature.parameters):
            leaves = leaf_types(parameter.type)
            self.kinds[parameter.name] = leaves[0].kind
            if len({leaf.access for leaf in leaves}) > 1:
                raise self.error(f"'{parameter.name}' mixes arrays with other things")
            if any(leaf.kind in ("Handle", "Any") for leaf in leaves):
                raise self._untraceable(f"'{parameter.name}' is of type {parameter.type}")
            if leaves[0].access in ("Out", "InOut"):
                self.written[parameter.name] = index
        self.arrays = {name: i for i, name in enumerate(self.names) if self.kinds[name] == "array"}
        self.constants = tuple(i for i, name in enumerate(self.names) if name not in self.arrays)
        self._listed: dict[str, tuple[str, ...]] = {}
        self._check()
        self.name = self._claim(name or f"{module.partition('.')[0].strip('_')}::{self.label}")

    def error(self, message: str) -> ArgumentError:
        return ArgumentError(f"{self.label}: {message}")

    def _untraceable(self, reason: str) -> ArgumentError:
        return self.error(
            f"{reason}, and compilers follow only arrays and constants; call the library's op"
        )

    def _check(self) -> None:
        result = self.signature.result
        if self.returns and any(leaf.kind != "array" for leaf in leaf_types(result)):
            raise self._untraceable(f"it returns {result}")
        if not self.arrays:
            raise self._untraceable("it takes no array")
        if not self.returns and not self.written:
            raise self._untraceable("it neither returns nor writes an array")
        if self.returns and not self.shape:
            raise self.error(f"it returns {result}, so it needs shape=")
        if self.shape and not self.returns:
            raise self.error("it returns no new array, so it takes no shape=")
        if self.backward and self.written:
            raise self.error("an op that writes its arguments takes no backward=")
        if self.backward and (taken := [name for name in _BACKWARD_EXTRAS if name in self.names]):
            raise self.error(f"backward= has its own '{taken[0]}', so rename that parameter")

    def _claim(self, wanted: str) -> str:
        parts = wanted.split("::")
        if len(parts) != 2 or not all(part.isascii() and part.isidentifier() for part in parts):
            raise self.error(f"expected name= to be like 'package::op', got {wanted!r}")
        # Compiled code may still call an earlier op of this name, so that one is never replaced.
        name, count = wanted, 1
        while definitions.setdefault(name, self) is not self:
            count += 1
            name = f"{wanted}_{count}"
        return name

    def bind(self, args: "Sequence[Any]", kwargs: "dict[str, Any]") -> "tuple[list[Any], Any]":
        """A value for each parameter, and the variant to force."""
        if len(args) == len(self.names) and not kwargs:
            return list(args), None
        if len(args) > len(self.names):
            raise self.error(f"expected at most {len(self.names)} arguments, got {len(args)}")
        values, rest = list(args), dict(kwargs)
        for name in self.names[len(args) :]:
            if name not in rest and name not in self.defaults:
                raise self.error(f"argument '{name}' is missing")
            values.append(rest.pop(name) if name in rest else self.defaults[name])
        variant = None if "variant" in self.names else rest.pop("variant", None)
        for name, value in rest.items():
            if name in self.names:
                raise self.error(f"argument '{name}' was given twice")
            if name not in ("device", "stream"):
                raise self.error(f"it has no parameter '{name}'")
            if value is not None:
                raise self.error(f"{name}= cannot be traced: the framework chooses the {name}")
        return values, variant

    def returned(self, written: "list[Any]", result: "Any") -> "Any":
        items = [*written, result] if self.returns else written
        return items[0] if len(items) == 1 else tuple(items)

    def listed(self, role: str) -> "tuple[str, ...]":
        """The names that the shape or the backward function asks for."""
        if role not in self._listed:
            import inspect

            known = self.names + (_BACKWARD_EXTRAS if role == "backward" else ())
            author = getattr(self, role)
            parameters = inspect.signature(author).parameters if author else {}
            for name, parameter in parameters.items():
                if name not in known and parameter.default is parameter.empty:
                    raise self.error(
                        f"its {role} function asks for '{name}', and can have {', '.join(known)}"
                    )
            self._listed[role] = tuple(name for name in parameters if name in known)
        return self._listed[role]

    def predict(self, values: "Sequence[Any]", device: object, make: "Make") -> "Any":
        """The op's result on a framework's device, with `make(shape, dtype)` for each array."""
        if not self.shape:
            return None
        result = self.signature.result
        if "float8" in str(result):  # The one thing that differs between devices.
            import contextlib

            with contextlib.suppress(Error):  # Tracing needs no real device.
                result = _core.signature(self.op, device).result
        arguments = dict(zip(self.names, values, strict=True))
        given = self.shape(**{name: arguments[name] for name in self.listed("shape")})
        return self._build(result, given, make)

    def _build(self, wanted: "_core.Type", given: "Any", make: "Make") -> "Any":
        if wanted.kind == "Optional":
            return None if given is None else self._build(wanted.items[0], given, make)
        if wanted.kind == "array" and hasattr(given, "shape"):
            return make(tuple(given.shape), wanted.dtypes[0] if _fixed(wanted) else given.dtype)
        if isinstance(given, _SEQUENCES):
            if wanted.kind == "List":
                return [self._build(wanted.items[0], item, make) for item in given]
            if wanted.kind == "Tuple" and len(given) == len(wanted.items):
                pairs = zip(wanted.items, given, strict=True)
                return tuple(self._build(item, each, make) for item, each in pairs)
            if wanted.kind == "array" and len(given) == 2 and isinstance(given[0], _SEQUENCES):
                return make(tuple(given[0]), given[1])
            if wanted.kind == "array" and _fixed(wanted):
                return make(tuple(given), wanted.dtypes[0])
        raise self.error(
            f"its shape function gave {given!r} for {wanted}; give each new array as an array "
            "like it, as (shape, dtype), or as a shape where the op has only one dtype for it"
        )


def _fixed(array: "_core.Type") -> bool:
    return len(array.dtypes) == 1


class Backward:
    """One call's backward pass. It holds no array: the framework keeps those that `save` picks."""

    def __init__(self, definition: Definition, values: "Sequence[Any]", result: "Any") -> None:
        self.definition = definition
        self.values = list(values)
        for index in definition.arrays.values():
            self.values[index] = _outline(values[index])
        self.result = _outline(result)

    @property
    def outline(self) -> "dict[str, Any]":
        return dict(zip(self.definition.names, self.values, strict=True))

    def save(self, values: "Sequence[Any]", result: "Any") -> "list[Any]":
        arrays, saved = self.definition.arrays, []
        for name in self.definition.listed("backward"):
            if name in arrays or name == "result":
                saved += flatten(values[arrays[name]] if name in arrays else result)
        return saved

    def __call__(
        self, saved: "Iterable[Any]", grads: "Iterable[Any]", needed: "Sequence[bool]"
    ) -> "list[Any]":
        """A gradient or None for each array among the arguments, from those of the results."""
        definition, outline = self.definition, self.outline
        places = [
            (name, index)
            for name in definition.arrays
            for index in range(len(flatten(outline[name])))
        ]
        needs = {name for (name, _), need in zip(places, needed, strict=True) if need}
        if not definition.backward:
            raise definition.error(
                f"it has no backward function, and '{min(needs)}' needs a gradient; give one to "
                "polykern.functions.function, or detach that argument"
            )
        given = definition.backward(**self._arguments(iter(saved), iter(grads), needs))
        if not isinstance(given, dict) or not given.keys() <= set(definition.arrays):
            raise definition.error(
                "expected its backward function to return a dict whose keys are among "
                + ", ".join(definition.arrays)
            )
        gradients = {name: flatten(given.get(name)) for name in needs}
        for name, found in gradients.items():
            if len(found) != (count := len(flatten(outline[name]))):
                raise definition.error(
                    f"its backward function gave {len(found)} gradients for '{name}', "
                    f"which needs {count}"
                )
        pairs = zip(places, needed, strict=True)
        return [gradients[name][index] if need else None for (name, index), need in pairs]

    def _arguments(
        self, saved: "Iterator[Any]", grads: "Iterator[Any]", needs: set[str]
    ) -> "dict[str, Any]":
        arguments, outline = {}, self.outline
        for name in self.definition.listed("backward"):
            if name in ("grad", "result"):
                arguments[name] = unflatten(self.result, grads if name == "grad" else saved)
            elif name in self.definition.arrays:
                arguments[name] = unflatten(outline[name], saved)
            else:
                arguments[name] = needs if name == "needs" else outline[name]
        return arguments


def _outline(value: "Any") -> "Any":
    """The same structure, with True for each array."""
    if isinstance(value, _SEQUENCES):
        return map_leaves(lambda _: True, value)
    return None if value is None else True
