"""The functions that the tests of PyTorch and JAX share. Each is written once for both."""

import functools
import types

import callers
import polykern
import support
from polykern.functions import function


@functools.cache
def library():
    present = sorted({device.target for device in support.gpus()})
    return polykern.load(support.build_library("frameworks", ["frameworks.cu"], ["cpu", *present]))


@functools.cache
def functions():
    own, ops = library(), callers.ops()

    def product_backward(grad, x, y, scale, needs):
        others = {"x": y, "y": x}
        return {name: product(grad, others[name], scale) for name in needs}

    def butterfly_backward(grad):
        return dict(zip("xy", butterfly(*grad), strict=True))

    def running_backward(grad):
        terms = running(grad[::-1])[::-1]
        return {"terms": terms, "start": terms[0]}

    product = function(own.product, shape=lambda x: x, backward=product_backward)
    butterfly = function(own.butterfly, shape=lambda x: (x, x), backward=butterfly_backward)
    running = function(own.running, shape=lambda terms: terms, backward=running_backward)
    return types.SimpleNamespace(
        product=product,
        butterfly=butterfly,
        running=running,
        narrow=function(own.narrow, shape=lambda x: x.shape),
        split=function(own.split, shape=lambda x: x),
        spell=function(own.spell),
        spell_more=function(own.spell_more),
        saxpy=function(ops.saxpy),
        accumulate=function(ops.accumulate),
        slow_fill=function(ops.slow_fill),
        like=function(ops.like, shape=lambda x, dtype: (x.shape, dtype)),
        multiples=function(ops.multiples, shape=lambda x, both: (x, x if both else None)),
        to_float=function(ops.to_float, shape=lambda x: x),
    )


def text(line):
    return bytes(line.tolist()).rstrip(b"\0 ").decode()
