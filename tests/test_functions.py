"""polykern.functions.function without a framework."""

import inspect
import sys

import numpy as np
import pytest

import callers
import polykern
import support
import wrapped
from polykern.functions import function


def test_numpy_calls_import_no_framework():
    script = f"""
import sys, numpy, polykern
from polykern.functions import function
product = function(polykern.load({wrapped.library().path!r}).product, shape=lambda x: x)
print(product(numpy.ones(2), numpy.ones(2), scale=3), {{"torch", "jax"}} & set(sys.modules))
"""
    assert support.run(sys.executable, "-c", script) == "[3. 3.] set()\n"


def test_the_extension_links_no_framework():
    assert set(support.needed(polykern._core.__file__)) <= {"libgcc_s.so.1"}


def test_it_returns_what_it_wrote_and_then_its_result():
    functions, x, out = wrapped.functions(), np.ones(2, "float32"), np.zeros(2, "float32")
    assert functions.saxpy(2, x, x, out=out) is out
    assert out.tolist() == [3, 3]
    written, negated = functions.split(x, out)
    assert written is out
    assert (out.tolist(), negated.tolist()) == ([1, 1], [-1, -1])


def test_it_looks_like_its_op():
    product = wrapped.functions().product
    assert (product.__name__, product.__module__) == ("product", "wrapped")
    assert product.__doc__.endswith("scale * x * y")
    assert list(inspect.signature(product).parameters)[:3] == ["x", "y", "scale"]


def test_errors_are_the_ops_own():
    with pytest.raises(polykern.ArgumentError, match=r"product: x has shape \(2,?\) and y"):
        wrapped.functions().product(np.ones(2), np.ones(3))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("with_handle", {}, r"'state' is of type Handle\["),
        ("pick", {}, "it returns uint64"),
        ("make", {"shape": id}, "it takes no array"),
        ("product", {}, "needs shape="),
        ("saxpy", {"shape": id}, "takes no shape="),
        ("saxpy", {"backward": id}, "takes no backward="),
        ("saxpy", {"name": "saxpy"}, "like 'package::op'"),
        ("saxpy", {"name": "a-b::saxpy"}, "like 'package::op'"),
    ],
)
def test_what_no_compiler_can_take_is_refused_at_once(name, options, message):
    library = wrapped.library() if name in wrapped.library() else callers.ops()
    with pytest.raises(polykern.ArgumentError, match=message):
        function(library[name], **options)
