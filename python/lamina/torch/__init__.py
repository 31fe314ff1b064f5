"""A back end for torch.compile. Importing this registers it under the name "lamina"."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina._errors import require
from lamina._torch import private

torch = require("torch", "lamina.torch")
private.require_supported()

# These define the operators that an exported graph calls, and let Dynamo take single operations.
from lamina._torch import autograd, dynamo  # noqa: E402, F401
from lamina.torch import _compilers, _explaining  # noqa: E402

__all__ = ["backend", "explain"]


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """What `torch.compile(f, backend="lamina")` calls for each graph.

    Lamina takes the work on batches of small matrices. Inductor compiles the rest, with the given
    mode and options. With `options={"rest": "eager"}`, eager PyTorch runs the rest.
    """
    options = dict(options or {})
    rest = options.pop("rest", "inductor")
    if rest == "inductor":
        return _compilers.with_inductor(graph, example_inputs, mode, options)
    if rest != "eager":
        raise ValueError(f'the option "rest" must be "inductor" or "eager", not {rest!r}')
    if mode or options:
        raise ValueError('a mode and other options are for Inductor, so "rest" cannot be "eager"')
    return _compilers.with_eager(graph, example_inputs)


def explain(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """What Lamina takes of f for such arguments, what it leaves to PyTorch, and why, by line.

    It calls f once. If the result requires a gradient, the backward graphs are described too.
    """
    paragraphs: list[str] = []

    def observing(graph: Any, example_inputs: Sequence[Any]) -> Any:
        return _compilers.with_eager(
            graph, example_inputs, lambda *seen: paragraphs.append(_explaining.describe(*seen))
        )

    _compilers.call_once(observing, f, args, kwargs)
    return "\n\n".join(paragraphs) or "torch.compile finds no graph"


if "lamina" not in torch.compiler.list_backends():  # as it is through the wheel's entry point
    private.register_backend(backend, name="lamina")
