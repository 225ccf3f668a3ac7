"""What ops accept, and what they say about the rest."""

import collections
import enum
import random
import re

import ml_dtypes
import numpy as np
import pytest

import polykern
from callers import DEVICES, ops, put

X = np.ones(4, np.float32)
X.flags.writeable = False


def on_cpu(op, *args, **kwargs):
    return ops()[op](*args, **kwargs, device="cpu")


def refusal(op, *args, **kwargs):
    with pytest.raises(polykern.ArgumentError) as caught:
        on_cpu(op, *args, **kwargs)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "value", "expected", "got"),
    [
        ("x", X.astype(np.float64), "dtype float32", "float64"),
        ("x", X.reshape(2, 2), "rank 1", "shape (2, 2)"),
        ("y", np.ones(8, np.float32)[::2], "a contiguous array", "shape (4,) with strides (2,)"),
        ("out", X, "a writable array", "a read-only one"),
        ("x", np.zeros(17, np.uint8)[1:].view(np.float32), "an address aligned", "one that"),
        ("x", [1, 2, 3, 4], "an array, In[float32, 1]", "a sequence of 4 items"),
        ("x", None, "an array", "None"),
        ("x", X.astype(">f4"), "an array", "an object of type ndarray that cannot be shared"),
        ("a", "2", "float32", "the text '2'"),
        ("a", "\x1b[2J", "float32", "the text '?[2J'"),
        ("a", X, "float32", "an array of float32 with shape (4,)"),
        ("a", 1e39, "a number within float32's range", "the float 1e+39"),
        ("a", np.complex64(1j), "float32", "an object of type complex"),
        ("a", object(), "float32", "an object of type object"),
    ],
)
def test_a_bad_argument_is_named_and_the_next_call_works(name, value, expected, got):
    good = {"a": 2, "x": X, "y": X, "out": np.zeros(4, np.float32)}
    message = refusal("saxpy", **good | {name: value})
    pattern = f"saxpy: argument '{name}': expected {re.escape(expected)}.*, got {re.escape(got)}"
    assert re.match(pattern, message)
    assert not good["out"].any()
    ops().saxpy(**good)
    assert good["out"].tolist() == [3] * 4


def test_wrong_counts_and_keywords():
    out = X.copy()
    assert "argument 'out'" in refusal("saxpy", 1, X, X)
    assert "at most 4 arguments, got 5" in refusal("saxpy", 1, X, X, out, out)
    assert "no parameter 'z'" in refusal("saxpy", 1, X, X, z=out)
    assert "'x' was given twice" in refusal("saxpy", 1, X, X, out, x=X)
    assert refusal("saxpy", 1, X, X[:3], out) == "saxpy: x has shape (4), y (3) and out (4)"
    assert "'terms[1]': expected dtype" in refusal("accumulate", [X, X.astype(int)], out)
    assert "do not overlap" in refusal("scatter", X, np.lib.stride_tricks.as_strided(out, [4], [0]))
    on_cpu("saxpy", **{"".join(["o", "ut"]): out, "a": 1, "x": X, "y": X})
    assert out.tolist() == [2] * 4


@pytest.mark.parametrize("device", DEVICES)
def test_fp8_families_are_distinct(device):
    is_fnuz = polykern.device(device).fp8 == "fnuz"
    right, wrong = ("float8_e4m3fn", "float8_e4m3fnuz")[:: -1 if is_fnuz else 1]
    x, out = put([1.5, -240], device, getattr(ml_dtypes, right)), put([0, 0], device)
    ops().widen_fp8(x, out)
    assert out.tolist() == [1.5, -240]
    with pytest.raises(polykern.ArgumentError, match=f"expected dtype {right}, got {wrong}$"):
        ops().widen_fp8(x.view(wrong), out)


@pytest.mark.parametrize(
    ("name", "dtype"), [("a", np.int8), ("b", np.uint16), ("c", np.int64), ("d", np.uint64)]
)
def test_integers_keep_their_value_or_are_refused(name, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    rng = random.Random(0)
    values = [rng.choice([-1, 1]) * rng.getrandbits(rng.randrange(70)) for _ in range(300)]
    for value in [least - 1, least, most, most + 1, *values]:
        if least <= value <= most:
            assert on_cpu("numbers", **{name: value})["abcd".index(name)] == value
        else:
            assert f"argument '{name}'" in refusal("numbers", **{name: value})
    assert "got the float 2" in refusal("numbers", **{name: 2.0})


def test_defaults():
    assert on_cpu("numbers") == (0, 0, -1, 0, float(np.float32(1e-5)), 2, True)
    for _ in range(2):
        assert on_cpu("things", "", b"")[2:] == ("exact", 7, "bfloat16", [("a, b", [1, 2.5])], None)


def test_values_as_people_pass_them():
    mode = enum.Enum("Mode", ["exact", "fast"])
    pair = collections.namedtuple("Pair", "name values")
    assert on_cpu("numbers", np.int8(-3), True, np.int64(4), 5, np.float32(0.5), 7, np.False_) == (
        (-3, 1, 4, 5, 0.5, 7, False)
    )
    text, data = "naïve\0✓", b"\0\xff"
    assert on_cpu("things", text, bytearray(data), mode.fast, np.int8, [pair("", range(2))], 0) == (
        (text, data, "fast", 3, "int8", [("", [0, 1])], 0)
    )
    assert on_cpu("things", "", b"", dtype=np.dtype(ml_dtypes.float8_e5m2))[4] == "float8_e5m2"
    assert "one of fast, exact, got the text 'slow'" in refusal("things", "", b"", "slow")
    assert "expected bytes, got the text" in refusal("things", "", "text")
    assert "expected dtype, got the text 'f32'" in refusal("things", "", b"", dtype="f32")
    assert "not valid Unicode" in refusal("things", "\ud800", b"")
    assert "expected bool, got 2" in refusal("numbers", g=2)
    loop = []
    loop.append(loop)
    assert "nested" in refusal("things", "", b"", nested=loop)


def test_any_arguments_give_a_result_or_an_error():
    rng = random.Random(1)
    atoms = [None, True, -1, 3, 2**64, 0.5, "fast", b"", X, X.copy(), X[:0], np.int32([0]), int, {}]

    def value(depth=0):
        if depth < 3 and rng.random() < 0.2:
            return [value(depth + 1) for _ in range(rng.randrange(4))]
        return rng.choice(atoms)

    names = ["saxpy", "accumulate", "things", "numbers", "increment", "like", "multiples", "pick"]
    outcomes = collections.Counter()
    for _ in range(5000):
        name = rng.choice(names)
        try:
            on_cpu(name, *(value() for _ in range(rng.randrange(5))))
            outcomes["result"] += 1
        except polykern.ArgumentError as error:
            outcomes[str(error).split(":")[0] == name] += 1
    assert outcomes.keys() == {"result", True}
