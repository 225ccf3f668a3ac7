"""What the bindings need to know about each array framework, beyond DLPack. It imports none."""

import enum
import operator
import sys

from polykern._core import Array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Shape = tuple[int, ...]
    Maker = tuple[Callable[[Shape, Shape, Any], Any], Any]


class Framework:
    """The defaults suit any DLPack array. bindings/framework.cpp reads these."""

    stream: "Callable[[int], int] | None" = None
    """The current stream of the device with that index."""
    dlpack_stream: int | None = None
    """What `__dlpack__` is given: -1 where the call takes the framework's own stream."""
    allocator: "Callable[[bool, str], Maker | None] | None" = None
    """For a GPU or the host, and a dtype: `function` and `token`, for function(shape, strides,
    token). The call's device is current by then."""
    adopt: "Callable[[Array], Any] | None" = None
    rescue: "Callable[[Any], Any] | None" = None
    """A stand-in for an array that `__dlpack__` refuses, or None."""
    grad_enabled: "Callable[[], bool] | None" = None
    forward_mode: "dict[str, Any] | None" = None
    """The globals of torch.autograd.forward_ad."""
    mark_written: "Callable[[Any], object] | None" = None
    shortcut: "Callable[[Any], tuple[int, ...] | None] | None" = None
    """Given the first array, the addresses for a Framework::Shortcut, if it has one."""
    cupy_layout: "tuple[Any, ...] | None" = None
    read_only = False


def describe(array_type: type) -> Framework | None:
    """The framework that a type belongs to, or None if it is no array."""
    if not hasattr(array_type, "__dlpack__"):
        return None
    if (numpy := sys.modules.get("numpy")) and issubclass(array_type, numpy.generic):
        return None  # Recent NumPy can export its scalars too.
    framework = Framework()
    for base in array_type.__mro__:
        package = base.__module__.partition(".")[0]
        if package in _DESCRIBERS:
            _DESCRIBERS[package](framework, sys.modules[package])
            break
    if (cupy := sys.modules.get("cupy")) and array_type is getattr(cupy, "ndarray", None):
        from polykern._cupy import layout  # Not for subclasses, which may export something else.

        framework.cupy_layout = layout(cupy)
    return framework


def _torch(framework: Framework, torch: "Any") -> None:
    def allocator(on_gpu: bool, dtype: str) -> "Maker | None":
        # Inductor's allocators skip the dispatcher, which halves the cost of torch.empty.
        guards = torch._C._dynamo.guards
        function = guards._empty_strided_cuda if on_gpu else guards._empty_strided_cpu
        return (function, getattr(torch, dtype)) if hasattr(torch, dtype) else None

    framework.stream = lambda index: torch.cuda.current_stream(index).cuda_stream
    framework.allocator = allocator
    framework.rescue = lambda tensor: tensor.detach() if tensor.requires_grad else None
    framework.grad_enabled = torch.is_grad_enabled
    framework.forward_mode = vars(torch.autograd.forward_ad)
    framework.mark_written = torch.autograd.graph.increment_version
    framework.shortcut = _torch_shortcut


def _torch_shortcut(tensor: "Any") -> tuple[int, ...] | None:
    """None unless this release lays a tensor out as expected, and has these functions."""
    import ctypes

    torch = sys.modules["torch"]
    held = ctypes.c_void_p.from_address(id(tensor) + object.__basicsize__).value
    if held != torch._C.TensorBase._cdata.__get__(tensor):
        return None
    library = ctypes.CDLL(torch._C.__file__)
    describe = "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor"
    names = (
        describe if hasattr(library, describe) else f"{describe}b",  # It gained `bool read_only`.
        "_ZNK3c1010TensorImpl13autograd_metaEv",
        "_ZNK3c1010TensorImpl13requires_gradEv",
        "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
    )
    if not all(hasattr(library, name) for name in names):
        return None
    return tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names)


def _cupy(framework: Framework, _: "Any") -> None:
    cupy = sys.modules["cupy"]
    current_stream = cupy.cuda.get_current_stream
    framework.stream = lambda index: current_stream(index).ptr
    framework.dlpack_stream = -1
    framework.allocator = lambda _, dtype: _maker(cupy, dtype)


def _numpy(framework: Framework, numpy: "Any") -> None:
    def rescue(array: "Any") -> Array | None:
        if array.dtype.type.__module__ != "ml_dtypes":
            return None
        return Array.wrap(array.view(f"u{array.itemsize}")).view(array.dtype.name)

    framework.allocator = lambda _, dtype: _maker(numpy, dtype)
    framework.rescue = rescue


def _jax(framework: Framework, _: "Any") -> None:
    framework.adopt = sys.modules["jax"].dlpack.from_dlpack
    framework.read_only = True  # JAX's arrays are immutable, and its capsules do not say so.


_DESCRIBERS: "dict[str, Callable[[Framework, Any], None]]" = {
    "cupy": _cupy,
    "jax": _jax,
    "jaxlib": _jax,
    "numpy": _numpy,
    "torch": _torch,
}


def _maker(module: "Any", dtype: str) -> "Maker | None":
    try:
        token = module.dtype(dtype)
    except TypeError:  # BF16 and FP8 have names only once ml_dtypes is imported.
        return None
    if module.__name__ == "cupy" and token.kind not in "biufc":
        return None
    return (lambda shape, _, dtype: module.empty(shape, dtype)), token


def ambient_type(is_hip: bool) -> type | None:
    """The array type of the framework whose current stream a call without arrays takes."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and bool(torch.version.hip) == is_hip:
        found: type = torch.Tensor
    elif cupy and cupy.cuda.runtime.is_hip == is_hip:
        found = cupy.ndarray
    else:
        return None
    return found


def plain(value: "Any") -> object:
    """`value` as a built-in type, a dtype as its name, and anything else unchanged."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, enum.Enum) and not isinstance(value, int):
        return value.name
    if isinstance(value, list | tuple | range):
        return tuple(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    package = getattr(value if isinstance(value, type) else type(value), "__module__", "")
    if package == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if (numpy := sys.modules.get("numpy")) and package.startswith(("numpy", "ml_dtypes", "jax")):
        if isinstance(value, numpy.dtype | type):
            return str(numpy.dtype(value).name)
        if isinstance(value, numpy.bool_ | numpy.complexfloating):
            return value.item()
    if isinstance(value, type):
        return value
    if hasattr(value, "__index__"):
        return int(operator.index(value))
    return float(value) if hasattr(value, "__float__") else value


def device_name(device: "Any") -> str:
    """The name of an index, or of PyTorch's, CuPy's or JAX's device."""
    package = type(device).__module__.partition(".")[0]
    if package == "torch" and sys.modules["torch"].version.hip:
        return str(device).replace("cuda", "hip")
    if package == "cupy":
        return f"{'hip' if sys.modules['cupy'].cuda.runtime.is_hip else 'cuda'}:{device.id}"
    if package == "jaxlib":
        return "cpu" if device.platform == "cpu" else f"gpu:{device.local_hardware_id}"
    return f"gpu:{device}" if isinstance(device, int) else str(device)


def stream_handle(stream: "Any") -> object:
    """The address of a framework's stream."""
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    return getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))


def to_numpy(array: Array, dtype: "Any", copy: bool | None) -> "Any":
    numpy = sys.modules["numpy"]
    if array.device != "cpu":
        raise TypeError(f"this Array is on {array.device}; copy it with .to('cpu') first")
    own = numpy.dtype(array.dtype)
    shared = numpy.from_dlpack(
        array if own.isbuiltin == 1 else array.view(f"uint{8 * own.itemsize}")
    )
    return shared.view(own).astype(dtype or own, copy=bool(copy))
