"""Ops as XLA custom calls."""

import enum
import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.test_util import check_grads

import callers
import polykern
import polykern.jax
import support
import wrapped
from polykern.functions import function

jax.config.update("jax_num_cpu_devices", 2)

LINE = jax.ShapeDtypeStruct((128,), "uint8")


@pytest.fixture(params=callers.DEVICES)
def device(request):
    with jax.default_device(jax.devices(request.param)[0]):
        yield request.param


@pytest.fixture
def ops():
    return wrapped.functions()


def reals(count=2, shape=(5,)):
    values = np.random.default_rng(0).normal(size=(count, *shape)).astype("float32")
    return [jnp.asarray(each) for each in values]


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), actual, expected)


def test_concrete_arrays_need_no_compiling(ops, device):
    x, y = reals()
    assert_close(ops.product(x, y, 2), 2 * x * y)
    assert_close(jax.jit(lambda z: z + ops.product(x, y))(x), x + x * y)


def test_new_arrays_scratch_and_variants(ops, device):
    @jax.jit
    def model(x, y):
        product = ops.product(x + 1, y, scale=2, variant="narrow")
        return product, ops.multiples(x), ops.multiples(y, False), ops.running([x, y], start=y)

    x, y = reals()
    with polykern.trace() as launches:
        results = jax.block_until_ready(model(x, y))
    assert_close(results, (2 * (x + 1) * y, (3 * x, 4 * x), (3 * y, None), [x + y, x + 2 * y]))
    [launch] = [launch for launch in launches if launch.op == "product"]
    assert (launch.variant, launch.target == "cpu") == ("narrow", device == "cpu")


def test_results_may_be_allocated_in_any_order(ops, device):
    x, y = reals()
    butterfly = jax.jit(ops.butterfly, static_argnames="swapped")
    for swapped in (False, False, True, True, False):
        assert_close(butterfly(x, y, swapped=swapped), (x + y, x - y))


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_shapes_and_layouts(ops, device, shape):
    x, y = reals(shape=shape)
    assert_close(jax.jit(lambda x, y: ops.butterfly(x.T, y.T))(x, y), ((x + y).T, (x - y).T))


def test_dtypes(ops, device):
    x = jnp.arange(4.0)
    assert jax.jit(ops.narrow)(x).astype("float32").tolist() == [0, 1, 2, 3]
    for dtype in (jnp.bfloat16, "int32"):
        assert_close(jax.jit(ops.to_float)(x.astype(dtype)), x)
        assert jax.jit(ops.like, static_argnums=1)(x, dtype).dtype == dtype
    with pytest.raises(jax.errors.JaxRuntimeError, match="no dtype for XLA's element type"):
        jax.jit(ops.to_float)(x.astype(jnp.float8_e3m4)).block_until_ready()


@pytest.mark.parametrize("wrap", [jax.jit, lambda model: model], ids=["jit", "eager"])
def test_written_arrays_come_back_and_the_originals_stay(ops, device, wrap):
    @wrap
    def model(x, total):
        outline = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return (
            ops.accumulate([x, total], total),
            ops.saxpy(2, x, x, outline),
            ops.split(x[:2], total),
            total,
        )

    x, total = reals()
    partly = (total.at[:2].set(x[:2]), -x[:2])
    assert_close(model(x, total), (x + 2 * total, 3 * x, partly, reals()[1]))


def test_a_donated_array_is_written_in_place(ops, device):
    x, total = reals()
    total += 0
    expected, address = x + total, total.unsafe_buffer_pointer()
    result = jax.jit(ops.accumulate, donate_argnums=1)([x], total)
    assert_close(result, expected)
    assert result.unsafe_buffer_pointer() == address


def test_it_runs_in_the_order_of_xlas_stream(ops, device):
    model = jax.jit(lambda x: ops.slow_fill(x + 1, 7) * 2)
    assert_close(model(jnp.zeros(64)), jnp.full(64, 14.0))


def test_constants_of_every_type(ops, device):
    rounding = enum.Enum("Rounding", "down up")

    @jax.jit
    def model():
        return (
            ops.spell(LINE),
            ops.spell(LINE, np.int8(-3), 2, True, "é", rounding.up, jnp.int8, range(4, 6), limit=6),
            ops.spell_more(LINE, 2**64 - 1, b"8 \0bytes", [("a", 1), ("b", 2)]),
        )

    assert [wrapped.text(line) for line in model()] == [
        "0 0.500000 0  0 float16  -1",
        "-3 2.000000 1 é 1 int8 4,5, 6",
        "18446744073709551615 8 \0bytes b 2",
    ]


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(
    st.integers(-(2**63), 2**63 - 1), st.text(max_size=10), st.lists(st.integers(0, 9), max_size=9)
)
def test_constants_arrive_as_in_a_direct_call(count, text, sizes):
    spell = functools.partial(wrapped.functions().spell, count=count, text=text, sizes=sizes)
    assert spell(LINE).tolist() == spell(np.zeros(128, "uint8")).tolist()


def test_gradients(ops, device):
    def model(x, y):
        total, difference = ops.butterfly(x, y)
        return ops.running([ops.product(total, difference, 2), x], y)[1]

    check_grads(jax.jit(model), reals(), order=2, modes=["rev"], eps=1e-2, atol=1e-2, rtol=1e-2)
    x, y = reals()
    assert_close(jax.grad(lambda y: ops.butterfly(x, y)[1].sum())(y), -jnp.ones(5))


def test_only_needed_gradients_are_asked_for_and_none_is_dropped(ops):
    x, y = reals()
    half = function(
        wrapped.library().product,
        shape=lambda x: x,
        backward=lambda grad, result, x: {"x": grad * result / x},
    )
    assert_close(jax.jit(jax.grad(lambda x, y: half(x, y).sum()))(x, y), y)
    with pytest.raises(polykern.ArgumentError, match="gave 0 gradients for 'y'"):
        jax.grad(lambda y: half(x, y).sum())(y)
    with pytest.raises(polykern.ArgumentError, match="no backward function, and 'x' needs"):
        jax.grad(lambda x: ops.to_float(x).sum())(x)
    with pytest.raises(polykern.ArgumentError, match="no backward function, and 'y' needs"):
        jax.grad(lambda y: ops.saxpy(1, x, y, jax.ShapeDtypeStruct((5,), "float32")).sum())(y)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(ops.product, (x, y), (x, y))


def test_vmap_and_scan(ops, device):
    x, y = reals(shape=(3, 4))
    assert_close(jax.vmap(ops.product, (1, None), 1)(x, y[:, 0]), x * y[:, :1])
    assert_close(jax.vmap(lambda x, y: ops.accumulate([x], y))(x, y), x + y)

    def loss(start):
        return jax.lax.scan(lambda carry, row: (ops.product(carry, row), None), start, x)[0].sum()

    assert_close(jax.grad(loss)(y[0]), x.prod(0))


def test_sharded_arrays(ops):
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "rows")
    x, y = (np.asarray(each) for each in reals(shape=(4,)))
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("rows")))
    assert_close(ops.product(sharded, sharded), x * x)

    @jax.shard_map(mesh=mesh, in_specs=(jax.P("rows"), jax.P()), out_specs=jax.P())
    def dot(x, y):
        return jax.lax.psum(ops.product(x, y).sum(), "rows")

    value, gradients = jax.jit(jax.value_and_grad(dot, (0, 1)))(sharded, y[:2])
    assert_close(value, x @ np.tile(y[:2], 2))
    assert_close(gradients, (np.tile(y[:2], 2), x[:2] + x[2:]))


def test_an_ops_errors_are_jaxs(ops, device):
    x, y = reals()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"INVALID_ARGUMENT.*product: x has shape"):
        jax.jit(ops.product)(x, y[:2]).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="'rounding': expected one of down, up"):
        jax.jit(lambda: ops.spell(LINE, rounding="even"))().block_until_ready()


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        (lambda x: (x, (4,)), jax.errors.JaxRuntimeError, r"shape \(5,?\), and its shape function"),
        (lambda x: (x, None), jax.errors.JaxRuntimeError, "it returned 2 arrays"),
        (lambda x: x, polykern.ArgumentError, "give each new array as"),
        (lambda y: y, polykern.ArgumentError, "asks for 'y', and can have x, both"),
    ],
)
def test_a_wrong_shape_function_is_an_error(shape, error, message):
    with pytest.raises(error, match=message):
        jax.block_until_ready(jax.jit(function(callers.ops().multiples, shape=shape))(*reals(1)))


def test_wrong_kinds_of_argument(ops):
    x, y = reals()
    with pytest.raises(polykern.ArgumentError, match=r"'scale': .* static_argnames"):
        jax.jit(ops.product)(x, y, 2.0)
    with pytest.raises(polykern.ArgumentError, match="'y': expected a JAX array, got a float"):
        jax.jit(lambda x: ops.product(x, 2.0))(x)
    with pytest.raises(polykern.ArgumentError, match="'total': expected a JAX array"):
        ops.accumulate([x], jax.ShapeDtypeStruct(x.shape, x.dtype))
    with pytest.raises(polykern.ArgumentError, match="'count': no op takes"):
        ops.spell(LINE, 2**64)


def test_export_with_symbolic_shapes(ops, device):
    outline = jax.ShapeDtypeStruct(jax.export.symbolic_shape("size"), "float32")
    allowed = [jax.export.DisabledSafetyCheck.custom_call(polykern.jax.TARGET)]
    platforms = ["cpu", "cuda", "rocm"]
    export = jax.export.export(jax.jit(ops.butterfly), platforms=platforms, disabled_checks=allowed)
    x, y = reals()
    assert_close(export(outline, outline).call(x, y), (x + y, x - y))


def test_another_process_runs_the_program_once_it_has_registered_its_ops(ops):
    program = jax.jit(ops.product).trace(*reals()).lower(lowering_platforms=("cpu",)).as_text()
    script = f"""
import os, sys
os.environ["JAX_PLATFORMS"] = "cpu"
import jax, jax.extend, polykern, polykern.jax
from polykern.functions import function
library = polykern.load({wrapped.library().path!r})
function(library.product, shape=lambda x: x, name="wrapped::product")
program = jax.extend.backend.get_backend().compile_and_load({program!r}, jax.devices())
run = lambda: program.execute([jax.numpy.full(5, 3.0, "float32")] * 2)[0].tolist()
try:
    run()
except jax.errors.JaxRuntimeError as error:
    print(error)
polykern.jax.register_all()
print(run(), "torch" in sys.modules)
"""
    output = support.run(sys.executable, "-c", script)
    assert "wrapped::product is not registered" in output
    assert "[9.0, 9.0, 9.0, 9.0, 9.0] False" in output
