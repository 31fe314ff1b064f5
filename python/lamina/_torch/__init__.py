"""Lamina within PyTorch. The core reaches this only through `Kind` and `Framework`.

Importing it does not import PyTorch. `autograd` and `dynamo` do, so each waits for its first use.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lamina import _framework, _kinds
from lamina._framework import Result
from lamina._recording import Recording
from lamina._torch.tensors import PYTORCH


@functools.cache
def _autograd_call() -> Callable[..., tuple[Any, ...]]:
    from lamina._torch.autograd import call, run_now

    return functools.partial(call, run_now)


class PyTorch:
    """While another thread is importing PyTorch, its module is there without its attributes."""

    def is_compiling(self) -> bool:
        compiler: Any = getattr(sys.modules.get("torch"), "compiler", None)
        return hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()

    def call_in_graph(self, program: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from lamina._torch import dynamo

        return dynamo.call_program(program, args, kwargs)

    def call_outside_graph(
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Result:
        from lamina._torch import dynamo

        result: Result = dynamo.outside_graph(function, *args, **kwargs)
        return result

    def call_tracked(
        self, recording: Recording, leaves: Sequence[Any], check: bool
    ) -> tuple[Any, ...]:
        return _autograd_call()(recording, leaves, check)

    @contextmanager
    def gradients_in_sight(self) -> Iterator[None]:
        torch = sys.modules.get("torch")
        if not hasattr(torch, "inference_mode") or torch is None or torch.is_grad_enabled():
            yield
            return
        with torch.inference_mode(False), torch.enable_grad():
            yield

    def bfloat16_array(self, contents: bytes) -> Any | None:
        torch = sys.modules.get("torch")
        return torch and torch.frombuffer(bytearray(contents), dtype=torch.bfloat16)


def install() -> None:
    _kinds.register("torch", "Tensor", PYTORCH)
    _framework.active = PyTorch()
