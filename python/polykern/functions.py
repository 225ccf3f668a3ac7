"""Ops as functions that PyTorch and JAX can trace and differentiate. This imports neither."""

import sys

from polykern._definition import Definition, flatten
from polykern.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["function"]


def function(
    op: "Callable[..., Any]",
    *,
    shape: "Callable[..., Any] | None" = None,
    backward: "Callable[..., dict[str, Any]] | None" = None,
    name: str | None = None,
) -> "Callable[..., Any]":
    """A library's op as a function that also works under torch.compile, autograd and jax.jit.

    `shape` and `backward` get, by name, those of the op's arguments that they list. `shape` gives
    each new array as an array like it, a shape, or (shape, dtype). `backward` may also list `grad`,
    `result` and `needs`, and returns the gradients by parameter name. `name` is "package::op".

    The function returns the arrays that the op wrote, and then the op's result.
    """
    module = sys._getframe(1).f_globals.get("__name__", "main")
    definition = Definition(op, shape, backward, name, module)
    places = definition.written.items()
    modules = sys.modules

    # Every eager call pays for these lines, so the rare cases are left to fail in the op itself.
    def call(*args: "Any", **kwargs: "Any") -> "Any":
        if torch := modules.get("torch"):
            if torch.compiler.is_dynamo_compiling():
                return _through_torch(definition, args, kwargs)
            core = torch._C
            if (
                core._len_torch_dispatch_stack()
                or torch.autograd.forward_ad._current_level >= 0
                or core._is_tracing()
                or (core._is_torch_function_mode_enabled() and _is_pre_dispatch(core))
            ) and _instances(torch.Tensor, (args, *kwargs.values())):
                return _through_torch(definition, args, kwargs)
            if core.is_grad_enabled() and core._any_requires_grad(*args, **kwargs):
                return _through_autograd(definition, args, kwargs)
        try:
            result = op(*args, **kwargs)
        except Error:
            through = _framework_for(definition, args, kwargs)
            if through is None:
                raise
        else:
            if not places:
                return result
            written = []
            for keyword, index in places:
                written.append(args[index] if index < len(args) else kwargs.get(keyword))
            return definition.returned(written, result)
        return through(definition, args, kwargs)

    # Dynamo counts recompilations per code object, so functions must not share one.
    call.__code__ = call.__code__.replace(co_name=op.__name__)
    call.__name__ = call.__qualname__ = op.__name__
    call.__module__, call.__doc__ = module, op.__doc__
    vars(call).update(__wrapped__=op, _definition=definition)
    return call


def _through_torch(definition: Definition, args: "Any", kwargs: "Any") -> "Any":
    import polykern.torch

    return polykern.torch._call(definition, args, kwargs)


def _through_autograd(definition: Definition, args: "Any", kwargs: "Any") -> "Any":
    import polykern.torch

    return polykern.torch._record(definition, args, kwargs)


def _through_jax(definition: Definition, args: "Any", kwargs: "Any") -> "Any":
    import polykern.jax

    return polykern.jax._call(definition, args, kwargs)


def _is_pre_dispatch(core: "Any") -> bool:
    """Whether a tracer's mode is active that is not on the usual stack."""
    return bool(core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch))


def _instances(array_type: type, value: "Any") -> "list[Any]":
    return [leaf for leaf in flatten(value) if isinstance(leaf, array_type)]


def _framework_for(
    definition: Definition, args: "Any", kwargs: "Any"
) -> "Callable[[Definition, Any, Any], Any] | None":
    """What takes a call with an argument that the op refuses, always before it starts to run."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    for leaf in flatten((args, *kwargs.values())):
        if jax and isinstance(leaf, jax.core.Tracer | jax.ShapeDtypeStruct):
            return _through_jax
        if jax and isinstance(leaf, jax.Array) and (definition.written or len(leaf.devices()) > 1):
            return _through_jax
        if torch and isinstance(leaf, torch.Tensor) and _needs_dispatcher(torch, leaf):
            return _through_torch
    return None


def _needs_dispatcher(torch: "Any", tensor: "Any") -> bool:
    return bool(
        (tensor.requires_grad and torch.is_grad_enabled())
        or tensor.is_meta
        or tensor.is_conj()
        or tensor.is_neg()
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    )
