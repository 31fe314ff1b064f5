"""Joining Lamina's passes to PyTorch's compiler."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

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
    """Inductor keeps compiled graphs on disk, under keys that include each pass's `uuid`."""

    def __init__(self, function: Callable[[Graph], None]) -> None:
        self._function = function

    def __call__(self, graph: Graph) -> None:
        self._function(graph)

    def uuid(self) -> bytes:
        return _fingerprint()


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
        users = settings.get(name, getattr(private.inductor_config, name)) or []
        settings[name] = [*(users if isinstance(users, list | tuple) else [users]), _Pass(function)]
    return private.inductor(module, inputs, config_patches=settings)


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
