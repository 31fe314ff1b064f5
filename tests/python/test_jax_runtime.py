"""The custom call behind JAX's operation: its interface, lifetimes, caches, threads and shards."""

import gc
import os
import re
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm

jax = pytest.importorskip("jax")
jnp = jax.numpy

ABI = Path(__file__).parents[2] / "python/src/xla_abi.h"
# Each struct as XLA names it, with XLA's names for the fields that have others here.
STRUCTS = {
    "xla_extension": "Extension_Base",
    "xla_version": "Api_Version",
    "xla_metadata": "Metadata",
    "xla_metadata_extension": "Metadata_Extension",
    "xla_type_info": "TypeInfo",
    "xla_buffer": "Buffer",
    "xla_text": "ByteSpan",
    "xla_buffers": "Args",
    "xla_attributes": "Attrs",
    "xla_error_args": "Error_Create_Args",
    "xla_state_args": "State_Get_Args",
    "xla_stream_args": "Stream_Get_Args",
    "xla_ordinal_args": "DeviceOrdinal_Get_Args",
    "xla_api": "Api",
    "xla_frame": "CallFrame",
}
FIELDS = {
    "create_error": "XLA_FFI_Error_Create",
    "get_stream": "XLA_FFI_Stream_Get",
    "set_state": "XLA_FFI_State_Set",
    "get_state": "XLA_FFI_State_Get",
    "get_ordinal": "XLA_FFI_DeviceOrdinal_Get",
}
CONSTANTS = {
    "MAJOR": "API_MAJOR",
    "METADATA": "Extension_Metadata",
    "STRING": "AttrType_STRING",
    "INSTANTIATE": "ExecutionStage_INSTANTIATE",
    **{
        code: f"Error_Code_{code}"
        for code in ("INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED", "INTERNAL")
    },
}


def claims_of(header):
    """What must hold, in C++, if the header agrees with XLA's."""
    for name in re.findall(r"\bXLA_(\w+) = ", header):
        theirs = CONSTANTS.get(name, f"DataType_{name}")
        yield (
            "XLA_MINOR <= XLA_FFI_API_MINOR"
            if name == "MINOR"
            else f"+XLA_{name} == +XLA_FFI_{theirs}"
        )
    for struct, theirs in STRUCTS.items():
        body = re.search(rf"struct {struct} {{(.*?)}}", header, re.S)[1]
        for field in re.findall(r"(?<=[ *])(\w+)(?:[;,]|\)\()", body):
            if field != "header":
                their_field = FIELDS.get(field, field)
                yield f"offsetof({struct}, {field}) == offsetof(XLA_FFI_{theirs}, {their_field})"
                yield f"sizeof({struct}::{field}) == sizeof(XLA_FFI_{theirs}::{their_field})"
    yield "offsetof(xla_state_args, state) == offsetof(XLA_FFI_State_Set_Args, state)"
    yield "offsetof(xla_buffers, args) == offsetof(XLA_FFI_Rets, rets)"


def test_the_declarations_agree_with_jaxlibs_header(tmp_path):
    claims = [f'static_assert({claim}, "{claim}");' for claim in claims_of(ABI.read_text())]
    assert len(claims) > 100
    renamed = "#define XLA_FFI_Extension_Base decltype(XLA_FFI_Metadata_Extension::extension_base)"
    lines = ['#include "xla/ffi/api/c_api.h"', f'#include "{ABI}"', renamed, *claims]
    (source := tmp_path / "claims.cc").write_text("\n".join(lines))
    command = ["c++", "-fsyntax-only", "-fpermissive", "-w", f"-I{jax.ffi.include_dir()}", source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def python(code, *args, **environment):
    command = [sys.executable, "-W", "error", "-c", textwrap.dedent(code), *map(str, args)]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_executable_outlives_its_program_and_then_frees_it():
    program = lm.compile(lambda x: x * 1234.5)
    lowered = jax.jit(program).lower(jnp.ones(3))
    recording = weakref.ref(next(iter(program._traces.values())).recording)
    client, module = jax.devices()[0].client, lowered.as_text()
    executable = lowered.compile().runtime_executable()
    del program, lowered
    gc.collect(), gc.collect()
    assert recording() is None

    [[result]] = executable.execute_sharded([jnp.ones(3)]).disassemble_into_single_device_arrays()
    assert_array_equal(result, np.full(3, 1234.5))
    del executable
    with pytest.raises(jax.errors.JaxRuntimeError, match="this process does not have"):
        client.compile_and_load(module, jax.devices()[:1])


def test_a_function_may_be_dropped_while_its_call_is_queued():
    x = jnp.ones((500, 500))
    results = [jax.jit(lm.compile(lambda y, i=i: y * 0 + i))(x @ x @ x) for i in range(8)]
    gc.collect()
    assert [float(y[0, 0]) for y in results] == list(range(8))


def test_programs_that_differ_in_one_bit_are_told_apart():
    programs = [lm.compile(lambda x, zero=zero: x * zero) for zero in (0.0, -0.0)]
    got = jax.jit(lambda x: [program(x) for program in programs])(1.0)
    assert np.signbit(got).tolist() == [False, True]


def test_calls_follow_the_settings():
    root = jax.jit(lm.compile(lm.sqrt))
    assert np.isnan(root(-1.0))
    lm.configure(debug_nans="on")
    try:
        with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=r"sqrt.*NaN"):
            root(-1.0).block_until_ready()
    finally:
        lm.configure(debug_nans="off")
    lm.release_memory()
    assert np.isnan(root(-1.0))


def test_threads_call_at_once():
    inverse = jax.jit(lm.linalg.inv)

    def work(scale):
        a = scale * jnp.ones((5000, 1, 1)) * jnp.eye(4)
        return all((inverse(a) == a / scale**2).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [1.0, 2.0, 4.0, 8.0]))


def test_a_call_is_lowered_for_cuda_and_for_no_other_accelerator():
    traced = jax.jit(lm.exp).trace(jnp.ones(2))
    assert "custom_call @lamina" in traced.lower(lowering_platforms=("cuda",)).as_text()
    with pytest.raises(NotImplementedError, match="cpu and cuda, not on tpu"):
        traced.lower(lowering_platforms=("tpu",))


def test_export_is_refused():
    with pytest.raises(NotImplementedError, match=r"jax\.export cannot store a Lamina program"):
        jax.export.export(jax.jit(lm.exp))(jnp.ones(2))


def test_the_persistent_cache_serves_the_same_program_and_no_other(tmp_path):
    code = """
        import sys, jax, numpy as np, lamina as lm
        hits = []
        jax.monitoring.register_event_listener(lambda name, **_: hits.append("cache_hits" in name))
        for scale in map(float, sys.argv[1:]):
            print(jax.jit(lm.compile(lambda x: x * scale))(np.float32(1)), sum(hits))
    """
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert python(code, 2, **cache) == "2.0 0\n"
    assert python(code, 3, 2, **cache) == "3.0 0\n2.0 1\n"


def test_shards():
    code = """
        import functools, jax, jax.numpy as jnp, numpy as np, lamina as lm
        from jax.sharding import AxisType

        def f(xp, w, a):
            return xp.linalg.det(a @ w)

        def slopes(f):
            return jax.value_and_grad(lambda *args: (f(*args) ** 2).sum(), (0, 1))

        w, a = np.float64([[1, 2], [-1, 3]]), np.random.default_rng(0).normal(size=(8, 2, 2))
        ours, want = lm.compile(functools.partial(f, lm)), slopes(functools.partial(f, jnp))(w, a)
        agree = functools.partial(np.testing.assert_allclose, rtol=1e-9)
        shard_map = functools.partial(
            jax.shard_map, ours, in_specs=(jax.P(), jax.P("batch")), out_specs=jax.P("batch")
        )
        for axis_type in AxisType.Auto, AxisType.Explicit:
            with jax.set_mesh(jax.make_mesh((2,), ("batch",), (axis_type,))):
                args = jnp.asarray(w), jax.device_put(a, jax.P("batch"))
                for g in ours, jax.vmap(ours, (None, 0)), shard_map(), shard_map(check_vma=False):
                    jax.tree.map(agree, jax.jit(slopes(g))(*args), want)
                    jax.tree.map(agree, slopes(g)(*args), want)
                compiled = jax.jit(slopes(shard_map())).lower(*args).compile()
                assert "all-gather" not in compiled.as_text()

        second = jax.devices()[1]
        assert lm.exp(jax.device_put(w, second)).devices() == {second}
    """
    python(code, JAX_NUM_CPU_DEVICES="2", JAX_ENABLE_X64="1")


def test_one_module_names_what_is_private_to_jax():
    sources = Path(lm.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "jax._src" in path.read_text()] == ["_private.py"]


def test_an_old_jax_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 4, 38))
    monkeypatch.setattr(jax, "__version__", "0.4.38")
    monkeypatch.delitem(sys.modules, "lamina.jax._version", raising=False)
    with pytest.raises(ImportError, match=r"needs JAX 0\.10 or later, but this is 0\.4\.38"):
        __import__("lamina.jax._version")
