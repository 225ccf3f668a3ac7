"""Ops as PyTorch custom ops. `polykern.functions.function` imports this when it needs it."""
# mypy: allow-untyped-calls

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from polykern import _core
from polykern._definition import (
    Backward,
    Definition,
    definitions,
    flatten,
    leaf_types,
    map_leaves,
    unflatten,
)
from polykern._frameworks import plain
from polykern.errors import ArgumentError, Error

__all__ = ["op", "register_all"]

_C: Any = torch._C
_PLAIN = {torch.Tensor, torch.nn.Parameter}
_READY = (int, float, torch.dtype, torch.SymInt, torch.SymFloat, torch.SymBool)
_SCHEMA_TYPES = {
    "bool": "bool",
    "float32": "float",
    "float64": "float",
    "str": "str",
    "Enum": "str",
    "dtype": "ScalarType",
}

_registered: dict[str, "_CustomOp"] = {}
_lock = threading.Lock()


def op(function: Callable[..., Any]) -> Any:
    """The operator behind a function, as in `torch.ops`. It takes every argument, in order."""
    definition = getattr(function, "_definition", None)
    if not isinstance(definition, Definition):
        raise ArgumentError(f"expected what polykern.functions.function made, got {function!r}")
    _register(definition.name)
    return _registered[definition.name].overload


def register_all() -> None:
    """Register every function so far that PyTorch can take, as `torch.export.load` needs."""
    for name in list(definitions):
        with contextlib.suppress(ArgumentError):
            _register(name)


def _register(name: str) -> tuple[str, str]:
    if name not in _registered:
        with _lock:
            if name not in _registered:
                _registered[name] = _CustomOp(definitions[name])
    return _registered[name].path


# Dynamo runs it instead of tracing it. torch.compiler.assume_constant_result does only this, after
# importing all of Dynamo, which eager autograd should not wait for.
vars(_register)["_dynamo_marked_constant"] = True


def _call(definition: Definition, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Dynamo traces this."""
    package, name = _register(definition.name)
    overload = getattr(getattr(torch.ops, package), name).default
    values, variant = definition.bind(args, kwargs)
    for index in definition.constants:
        values[index] = _constant(definition, definition.names[index], values[index])
    result = overload(*values) if variant is None else overload(*values, variant=variant)
    if not definition.written:
        return result
    return definition.returned([values[index] for index in definition.written.values()], result)


def _record(definition: Definition, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A call that autograd must see and no tracer does, so that it can skip the dispatcher."""
    _register(definition.name)
    custom = _registered[definition.name]
    values, variant = definition.bind(args, kwargs)
    tensors = custom.tensors(values)
    is_plain = _PLAIN.issuperset(map(type, tensors)) and not _C._are_functorch_transforms_active()
    if is_plain and variant is None and not definition.written:
        try:
            return custom.record(definition.op, values, tensors)
        except Error:
            pass  # The dispatcher takes meta tensors and lazy views, or raises this again.
    return _call(definition, args, kwargs)


def _constant(definition: Definition, parameter: str, value: Any) -> Any:
    if value is None or isinstance(value, _READY):
        return value
    if isinstance(value, (list, tuple)):
        return [_constant(definition, parameter, item) for item in value]
    if isinstance(value, torch.Tensor):  # PyTorch would read its value, and drop its gradient.
        raise definition.error(f"argument '{parameter}': expected no tensor, got one")
    if definition.kinds[parameter] == "dtype":
        return _dtype(value)
    return value if isinstance(value, str) else plain(value)


def _dtype(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return value
    return getattr(torch, value if isinstance(value, str) else str(plain(value)), value)


def _schema_type(outer: _core.Type, alias: str) -> str | None:
    """None for a type that PyTorch's compilers do not take."""
    if outer.kind == "array":
        return f"Tensor({alias}!)" if outer.access in ("Out", "InOut") else "Tensor"
    if not outer.items:
        return "SymInt" if "int" in outer.kind else _SCHEMA_TYPES.get(outer.kind)
    item, *others = {_schema_type(item, alias) for item in outer.items}
    if others or item is None:
        return None
    if outer.kind == "Optional":
        return f"{item}?"
    return None if "[]" in item else f"{item}[]"


def _schema(definition: Definition) -> str:
    def spell(what: str, spelled: str | None) -> str:
        if spelled is None:
            raise definition.error(f"PyTorch's operators have no type for {what}")
        return spelled

    words = [
        f"{spell(f'{each.name}: {each.type}', _schema_type(each.type, f'a{index}'))} {each.name}"
        for index, each in enumerate(definition.signature.parameters)
    ]
    if "variant" not in definition.names:
        words += ["*", "str? variant=None"]
    result = definition.signature.result
    items = result.items if result.kind == "Tuple" else [result] if definition.returns else []
    if len(items) == 1 and result.kind == "Tuple":
        spell(f"the result {result}", None)
    results = [spell(f"the result {result}", _schema_type(item, "")) for item in items]
    return f"({', '.join(words)}) -> ({', '.join(results)})"


class _CustomOp:
    """The kernels of one operator. torch.library.custom_op would enter Python once for each."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.arrays = list(definition.arrays.values())
        self.node: Any = type(definition.label, (_Node,), {})
        self.reaches_backend: dict[int, bool] = {}

        package, name = definition.name.split("::")
        self.path = package, name
        tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
        tags += [torch.Tag.cudagraph_unsafe] if definition.signature.blocking else []
        self.library = torch.library.Library(package, "FRAGMENT")
        self.library.define(name + _schema(definition), tags=tags)
        self.library.impl(name, definition.op, "CompositeExplicitAutograd")
        self.library.impl(name, self._autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(definition.name, self._fake, lib=self.library)
        torch.library.register_vmap(definition.name, self._vmap, lib=self.library)
        self.overload = getattr(getattr(torch.ops, package), name).default

    def tensors(self, values: Sequence[Any]) -> list[torch.Tensor]:
        return flatten([values[index] for index in self.arrays])

    def _fake(self, *values: Any, **_: Any) -> Any:
        parameters = self.definition.signature.parameters
        leading = [
            value
            for parameter, value in zip(parameters, values, strict=True)
            if (leaf := leaf_types(parameter.type)[0]).access and not (leaf.host or leaf.pinned)
        ]
        device = next((tensor.device for tensor in flatten(leading)), torch.device("cpu"))
        return self.definition.predict(
            values,
            device,
            lambda shape, dtype: torch.empty(shape, dtype=_dtype(dtype), device=device),
        )

    def _autograd(self, keys: Any, *values: Any, **options: Any) -> Any:
        if forward_ad._current_level >= 0 and any(
            forward_ad.unpack_dual(tensor).tangent is not None for tensor in self.tensors(values)
        ):
            raise self.definition.error("it has no forward-mode derivative")
        if not (_C.is_grad_enabled() and _C._any_requires_grad(*values)):
            return self._below_autograd(keys, values, options)
        if self.definition.written:
            raise self.definition.error(
                "it writes its arguments, which autograd cannot follow, and one of them requires "
                "a gradient; use torch.no_grad() or detach()"
            )
        transformed = _C._are_functorch_transforms_active()

        def run(*values: Any) -> Any:
            # A node turns gradients off, and those of torch.func's outer transforms would be lost.
            with torch.set_grad_enabled(transformed), forward_ad._set_fwd_grad_enabled(transformed):
                return self._below_autograd(keys, values, options)

        with enable_single_level_autograd_function():
            return self.record(run, values, self.tensors(values))

    def record(self, run: Callable[..., Any], values: Sequence[Any], tensors: list[Any]) -> Any:
        outline: list[Any] = []
        results = self.node.apply((self.definition, run, values, outline), *tensors)
        return unflatten(outline[0], iter(results))

    def _below_autograd(self, keys: Any, values: Sequence[Any], options: dict[str, Any]) -> Any:
        # Where no mode, transform or subclass is left, the dispatcher would only come back here.
        direct = self.reaches_backend.get(bits := keys.raw_repr())
        if direct is None:
            following = (keys & _C._after_autograd_keyset).highestPriorityTypeId()
            direct = self.reaches_backend[bits] = following.name in ("CPU", "CUDA")
        if direct:
            return self.definition.op(*values, **options)
        with _C._AutoDispatchBelowAutograd():
            return self.overload.redispatch(keys & _C._after_autograd_keyset, *values, **options)

    def _vmap(self, info: Any, axes: Sequence[Any], *values: Any, **options: Any) -> Any:
        """A call for each item of the batch."""
        if self.definition.written:
            raise self.definition.error("vmap does not take an op that writes its arguments")
        if not info.batch_size:
            raise self.definition.error("vmap needs a batch of at least one item")

        def item(value: Any, axis: Any, index: int) -> Any:
            if isinstance(axis, list | tuple):
                return [item(*pair, index) for pair in zip(value, axis, strict=True)]
            return value if axis is None else value.select(axis, index).contiguous()

        results = [
            self.overload(*item(values, axes, index), **options) for index in range(info.batch_size)
        ]
        stacked = (torch.stack(each) for each in zip(*map(flatten, results), strict=True))
        return unflatten(results[0], stacked), map_leaves(lambda _: 0, results[0])


class _Node(torch.autograd.function._SingleLevelFunction):
    """Unlike torch.autograd.Function, it may run inside the dispatcher under torch.func."""

    @staticmethod
    def forward(context: Any, call: Any, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        definition, run, values, outline = call
        result = run(*values)
        context.pull = backward = Backward(definition, values, result)
        context.save_for_backward(*backward.save(values, result))
        outline.append(backward.result)  # A node returns its tensors flat.
        return tuple(flatten(result))

    @staticmethod
    def backward(context: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        contiguous = (grad.contiguous() for grad in grads)
        return None, *context.pull(context.saved_tensors, contiguous, context.needs_input_grad[1:])
