"""Arrays of made-up frameworks. They claim to be on a GPU, and their memory is the host's."""

import ctypes as c

# DLPack's numbers.
_MEMORY = {"cpu": 1, "cuda": 2, "cuda_pinned": 3, "hip": 10, "hip_pinned": 11, "managed": 13}
_DTYPES = {
    "int32": (0, 32),
    "int64": (0, 64),
    "uint8": (1, 8),
    "float32": (2, 32),
    "bfloat16": (4, 16),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
}
_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)


class _Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("memory", c.c_int32),
        ("index", c.c_int32),
        ("rank", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    )


class _Managed(c.Structure):
    _fields_ = (("version", c.c_uint32 * 2), ("unused", c.c_uint64 * 3), ("tensor", _Tensor))


_Borrow = c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(_Tensor))
_CurrentStream = c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))


class _Exchange(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("unused", c.c_void_p * 4),
        ("borrow", _Borrow),
        ("current_stream", _CurrentStream),
    )


class Plain:
    """A vector that offers `__dlpack__` alone, so that its stream is unknown, as JAX's is."""

    def __init__(self, device, size=64, dtype="float32", address=None):
        memory, _, index = device.partition(":")
        code, bits = _DTYPES[dtype]
        self.buffer = (c.c_uint64 * (size * bits // 64 + 1))()
        self.address = address or c.addressof(self.buffer)
        self.streams_asked_for = []
        place = _MEMORY[memory], int(index or 0)
        tensor = _Tensor(self.address, *place, 1, code, bits, 1, (c.c_int64 * 1)(size))
        self.managed = _Managed((1, 1), tensor=tensor)

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams_asked_for.append(stream)
        return _new_capsule(c.addressof(self.managed), b"dltensor_versioned", None)

    def __dlpack_device__(self):
        return self.managed.tensor.memory, self.managed.tensor.index


def framework(*streams):
    """An array type with the C exchange API, as PyTorch's has.

    Its `streams` are the current stream of each device; a scenario may change them.
    """

    def borrow(array, tensor):
        tensor[0] = array.managed.tensor
        return 0

    def current_stream(_, index, stream):
        stream[0] = Tensor.streams[index]
        return 0

    class Tensor(Plain):
        api = _Exchange((1, 2), (), _Borrow(borrow), _CurrentStream(current_stream))
        __dlpack_c_exchange_api__ = _new_capsule(c.addressof(api), b"dlpack_exchange_api", None)

    Tensor.streams = list(streams)
    return Tensor
