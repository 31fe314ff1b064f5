"""Joining Lamina's passes to PyTorch's compiler."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch.fx import Graph, GraphModule

from lamina._core import VERSION
from lamina._torch import private
from lamina.torch import _joint
from lamina.torch._splitting import Division, divide, replace_parts

Observer = Callable[[str, Division], None]  # takes the kind of graph, before its parts are replaced


@functools.cache
def _fingerprint() -> bytes:
    here = Path(__file__).parent
    shared = [here.parent / name for name in ("_parities.py", "_partition.py")]
    sources = [*sorted(here.rglob("*.py")), *shared]
    return hashlib.sha256(b"".join([VERSION.encode(), *map(Path.read_bytes, sources)])).digest()


class _Pass(private.GraphPass):
    """The user's own passes, and then one of ours."""

    def __init__(self, users: Any, ours: Callable[[Graph], None]) -> None:
        self._users = [*users] if isinstance(users, list | tuple) else [*filter(None, [users])]
        self._ours = ours

    def __call__(self, graph: Graph) -> None:
        for function in *self._users, self._ours:
            function(graph)

    def uuid(self) -> Any:
        """Part of the key under which Inductor keeps a graph on disk. With None, it keeps none."""
        keys = [isinstance(x, private.GraphPass) and x.uuid() for x in self._users]
        return (_fingerprint(), *keys) if all(keys) else None


def _split(graph: Graph) -> None:
    replace_parts(graph, divide(graph))


def with_inductor(
    module: GraphModule, inputs: Sequence[Any], mode: str | None, options: dict[str, Any]
) -> Any:
    """Inductor's own pipeline, so that a graph with nothing for Lamina is compiled as ever."""
    settings = dict(private.options_of_mode(mode) if mode else {})
    settings |= {name.replace("-", "_"): value for name, value in options.items()}
    passes = {"joint_custom_post_pass": _joint.prepare, "post_grad_custom_pre_pass": _split}
    for name, function in passes.items():
        settings[name] = _Pass(settings.get(name, getattr(private.inductor_config, name)), function)
    return private.inductor(module, inputs, config_patches=settings)


def call_once(backend: Any, f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Compiles f and calls it. Dynamo keeps few versions of a function, and this uses up none."""
    compile: Any = functools.partial(torch.compile, backend=backend, dynamic=False)
    if "isolate_recompiles" in inspect.signature(torch.compile).parameters:
        compile(f, isolate_recompiles=True)(*args, **kwargs)
        return

    def caller(*args: Any, **kwargs: Any) -> Any:
        return f(*args, **kwargs)

    caller.__code__ = caller.__code__.replace()  # Dynamo counts the versions of each code object
    with private.dynamo_config.patch(recompile_limit=sys.maxsize):  # for those after a graph break
        compile(caller)(*args, **kwargs)


def with_eager(module: GraphModule, inputs: Sequence[Any], observe: Observer | None = None) -> Any:
    """The same parts, from the same decompositions, with eager PyTorch around them."""

    def split(kind: str, module: GraphModule) -> None:
        module.graph.eliminate_dead_code()
        division = divide(module.graph)
        if observe:
            observe(kind, division)
        replace_parts(module.graph, division)
        module.recompile()

    def cut(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        _joint.prepare(joint.graph)
        forward, backward = private.cut_joint_graph(joint, *args, **kwargs)
        split("Forward", forward)
        split("Backward", backward)
        return forward, backward

    def boxed(module: GraphModule, _: Any) -> Any:
        return make_boxed_func(module.forward)

    def infer(module: GraphModule, inputs: Any) -> Any:
        _joint.prepare(module.graph)
        split("Forward", module)
        return boxed(module, inputs)

    return private.aot_autograd(
        fw_compiler=boxed,
        inference_compiler=infer,
        partition_fn=cut,
        keep_inference_input_mutations=True,
        decompositions=private.inductor_decompositions(),
    )(module, inputs)
