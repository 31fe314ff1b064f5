"""The strings by which PyTorch's graphs refer to recordings."""

import base64
import json
import uuid
import zlib
from typing import Any

import numpy as np
import torch

from lamina import _core, _host
from lamina._host import CPU
from lamina._recording import Recording, Type
from lamina._tape import Step, Vars
from lamina._torch.scaling import Scaling, Work
from lamina._torch.tensors import PYTORCH
from lamina._trace import Trace, Tracer

# Graphs refer to these for good. Compiled ones are also kept on disk, so no two processes may give
# the same name to different work.
_named: dict[str, Work] = {}
_PROCESS = uuid.uuid4().hex
_SPELLED = "lamina "  # and then the version, and the recording itself
_RECORDERS = ("graph_", "subgraph_", "custom_", "vmap_", "while_", "branch_", "scan_")


def name_of(work: Work) -> str:
    """An exported graph may be saved, so there the name holds all of the recording."""
    if isinstance(work, Scaling):
        name = f"{_PROCESS}-{id(work.recording)}-{work.xs}"
    elif torch.compiler.is_exporting():
        packed = zlib.compress(json.dumps(_encoded(work.contents)).encode())
        name = f"{_SPELLED}{_core.VERSION} {base64.b64encode(packed).decode()}"
    else:
        name = f"{_PROCESS}-{id(work)}"
    _named.setdefault(name, work)
    return name


def work_named(name: str) -> Work:
    if work := _named.get(name):
        return work
    if not name.startswith(_SPELLED):
        raise ValueError(
            "a graph names a Lamina program of another process; to save one, use torch.export"
        )
    version, _, packed = name.removeprefix(_SPELLED).partition(" ")
    if version != _core.VERSION:
        raise ValueError(
            f"a graph was exported with Lamina {version}, but this is {_core.VERSION}; "
            "export it again"
        )
    contents = _decoded(json.loads(zlib.decompress(base64.b64decode(packed))))
    return _named.setdefault(name, _recording_of(*contents))


def _recording_of(types: Any, inputs: Vars, steps: Any, results: Vars) -> Recording:
    def function(trace: Trace, given: list[Tracer]) -> list[Tracer]:
        tape = [Step(*step) for step in steps]
        return trace.replay(tape, dict(zip(inputs, given, strict=True)), results)

    return Recording(function, PYTORCH, [Type(*type_) for type_ in types])


def _encoded(x: Any) -> Any:
    """A part of a tape, as JSON."""
    if x is None or isinstance(x, int | float | str):
        return x
    if isinstance(x, tuple | list):
        return {"vars": x} if type(x) is Vars else [*map(_encoded, x)]
    if isinstance(x, complex):
        return {"complex": [x.real, x.imag]}
    if callable(x):
        return {"function": x.__name__}
    shape, dtype, _, _ = _core.describe_capsule(x)
    return {"array": [shape, dtype, base64.b64encode(_core.contents(x)).decode()]}


def _decoded(x: Any) -> Any:
    match x:
        case list():
            return tuple(map(_decoded, x))
        case {"vars": values}:
            return Vars(values)
        case {"complex": parts}:
            return complex(*parts)
        case {"function": name} if name.startswith(_RECORDERS):
            return getattr(_core, name)
        case {"array": [shape, dtype, contents]}:
            return _capsule_of(tuple(shape), dtype, base64.b64decode(contents))
        case dict():
            raise ValueError(f"an exported Lamina program is damaged: it holds {x}")
    return x


def _capsule_of(shape: tuple[int, ...], dtype: str, contents: bytes) -> object:
    """NumPy alone lacks bfloat16, so the elements are held as opaque bytes."""
    size = getattr(torch, dtype).itemsize
    array = np.frombuffer(contents, f"V{size}").reshape(shape).copy()
    strides = tuple([stride // size for stride in array.strides])
    code = _host.code_named(dtype)
    return _core.make_capsule(array, array.ctypes.data, code, CPU, shape, strides, False)
