"""Ops as XLA custom calls. `polykern.functions.function` imports this when it needs it."""
# mypy: allow-untyped-calls

import struct
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from polykern import _core
from polykern._definition import Backward, Definition, definitions, flatten, map_leaves, unflatten
from polykern._frameworks import plain

__all__ = ["register_all"]

TARGET = "polykern"
"""The name of the custom call, which `jax.export` asks to have allowed."""

# The values of pk_kind.
_NONE, _BOOL, _INT, _UINT, _FLOAT, _STR, _BYTES, _DTYPE, _ARRAY, _LIST = range(10)

for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


def register_all() -> None:
    """Register every function so far, as a program from `jax.export.deserialize` needs."""
    for name, definition in list(definitions.items()):
        _core.xla_register(name, definition.op)


class _Encoder:
    """Sorts a call's arguments into XLA's operands and the words that bindings/xla.cpp reads."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.words = bytearray()
        self.operands: list[Any] = []
        self.written: list[Any] = []
        self.aliases: dict[int, int] = {}

    def encode(self, values: Sequence[Any], variant: object) -> Any:
        if not isinstance(variant, str | None):
            raise self.definition.error(f"expected a variant's name, got {variant!r}")
        self._add_constant("variant", variant or "")
        self.words += struct.pack("=q", len(values))
        for name, value in zip(self.definition.names, values, strict=True):
            self._add(name, value)
        return np.frombuffer(struct.pack("=q", len(self.written)) + self.words, np.int64)

    def _add(self, name: str, value: Any) -> None:
        if isinstance(value, list | tuple):
            self._put(_LIST, len(value))
            for item in value:
                self._add(name, item)
        elif value is None:
            self._put(_NONE, 0)
        elif name in self.definition.arrays:
            self._add_array(name, value)
        elif isinstance(value, jax.Array):
            raise self.definition.error(
                f"argument '{name}': expected a Python value, got a JAX array; "
                "under jax.jit, name it in static_argnames"
            )
        else:
            self._add_constant(name, plain(value))

    def _add_array(self, name: str, array: Any) -> None:
        writes = name in self.definition.written
        if isinstance(array, jax.Array | np.ndarray):
            if writes:  # What the op leaves alone keeps its value, as in other frameworks.
                self.aliases[len(self.operands)] = len(self.written)
            self.operands.append(jnp.asarray(array))
            array = self.operands[-1]
        elif not (isinstance(array, jax.ShapeDtypeStruct) and self._is_only_written(name)):
            raise self.definition.error(
                f"argument '{name}': expected a JAX array, got a {type(array).__name__}"
            )
        self._put(_ARRAY, ~len(self.written) if writes else len(self.operands) - 1)
        if writes:
            self.written.append(array)

    def _is_only_written(self, name: str) -> bool:
        index = self.definition.written.get(name)
        parameters = self.definition.signature.parameters
        return index is not None and "InOut" not in str(parameters[index].type)

    def _add_constant(self, name: str, value: Any) -> None:
        if isinstance(value, bool):
            self._put(_BOOL, value)
        elif isinstance(value, int) and -(2**63) <= value < 2**64:
            self._put(*((_INT, value, "q") if value < 2**63 else (_UINT, value, "Q")))
        elif isinstance(value, float):
            self._put(_FLOAT, value, "d")
        elif isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            self._put(_STR if isinstance(value, str) else _BYTES, len(data))
            self.words += data + bytes(8 - len(data) % 8)
        elif isinstance(value, tuple):
            self._add(name, value)
        else:
            raise self.definition.error(f"argument '{name}': no op takes {value!r}")

    def _put(self, kind: int, payload: float, code: str = "q") -> None:
        self.words += struct.pack(f"=q{code}", kind, payload)


def _call(definition: Definition, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    _core.xla_register(definition.name, definition.op)
    values, variant = definition.bind(args, kwargs)
    encoder = _Encoder(definition)
    words = encoder.encode(values, variant)

    # Inside shard_map, whatever comes out differs along every axis that an operand differs along.
    varying = frozenset().union(*map(_varying, encoder.operands))
    operands = [
        jax.lax.pcast(operand, tuple(varying - _varying(operand)), to="varying")
        for operand in encoder.operands
    ]

    def describe(shape: Any, dtype: Any) -> jax.ShapeDtypeStruct:
        manual = jax.sharding.ManualAxisType(varying=varying) if varying else None
        sharding = jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P()) if varying else None
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding, manual_axis_type=manual)

    # Tracing does not tell where the program will run.
    result = definition.predict(values, jax.default_device.value or jax.devices()[0], describe)
    written = [describe(array.shape, array.dtype) for array in encoder.written]
    custom_call = jax.ffi.ffi_call(
        TARGET,
        written + flatten(result),
        input_output_aliases=encoder.aliases,
        vmap_method="sequential",
    )
    run = _differentiable(
        lambda *operands: list(custom_call(*operands, arguments=words, op=definition.name)),
        Backward(definition, _without_outlines(values), result),
    )
    results = iter(run(*operands))
    outputs = [unflatten(values[index], results) for index in definition.written.values()]
    return definition.returned(outputs, unflatten(result, results))


def _varying(array: Any) -> frozenset[str]:
    return frozenset(jax.typeof(array).manual_axis_type.varying)


def _without_outlines(values: Sequence[Any]) -> list[Any]:
    """The arguments, with None for each ShapeDtypeStruct: that is no operand."""
    return [
        map_leaves(lambda leaf: None if isinstance(leaf, jax.ShapeDtypeStruct) else leaf, value)
        for value in values
    ]


def _differentiable(primal: Any, backward: Backward) -> Any:
    definition = backward.definition
    run = jax.custom_vjp(primal)

    def forward(*primals: Any) -> Any:
        operands = [each.value for each in primals]
        results = run(*operands)
        leaves = iter(operands)
        values = [
            unflatten(outline, leaves) if name in definition.arrays else outline
            for name, outline in backward.outline.items()
        ]
        saved = backward.save(values, unflatten(backward.result, iter(results)))
        # Residuals hold only arrays, so their structure tells which gradients are needed.
        needed = [
            () if each.perturbed and jnp.issubdtype(each.value.dtype, jnp.inexact) else None
            for each in primals
        ]
        return results, (saved, needed)

    def pull(residuals: Any, cotangents: Any) -> tuple[Any, ...]:
        saved, needed = residuals
        grads = (_instantiate(each) for each in cotangents)
        return tuple(backward(saved, grads, [need is not None for need in needed]))

    run.defvjp(forward, pull, symbolic_zeros=True)
    return run


def _instantiate(cotangent: Any) -> Any:
    if not isinstance(cotangent, SymbolicZero):
        return cotangent
    return jnp.zeros(cotangent.shape, cotangent.dtype)
