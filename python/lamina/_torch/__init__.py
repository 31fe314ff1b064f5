"""Lamina within PyTorch. The core reaches this only through `Kind` and `Framework`.

Importing it does not import PyTorch. The modules that do wait for their first use.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lamina import _framework, _kinds
from lamina._framework import Result
from lamina._program import Program
from lamina._recording import Recording, type_of
from lamina._torch import private
from lamina._torch.tensors import PYTORCH, is_making_graph


@functools.cache
def _autograd() -> Any:
    from lamina._torch import autograd

    return autograd


def _is_disturbing() -> bool:
    """Whether PyTorch may be tracing, transforming or casting what a call is given."""
    return bool(
        private.are_transforms_active() or private.is_any_autocast_enabled() or is_making_graph()
    )


def _is_loaded() -> bool:
    torch: Any = sys.modules.get("torch")
    return hasattr(torch, "compiler") and private.is_supported(torch.__version__)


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
        results: tuple[Any, ...] = _autograd().call(recording, leaves, check)
        return results

    def look_up_operation(
        self, record: Callable[..., Recording], params: tuple[Any, ...], arrays: list[Any]
    ) -> tuple[Recording, list[Any]]:
        if not _is_disturbing():
            return record(params, tuple(map(type_of, arrays))), arrays
        from lamina._torch import tracing

        return tracing.look_up_operation(record, params, arrays)

    def look_up(self, program: Program, args: Any, kwargs: dict[str, Any]) -> Any:
        if not (_is_loaded() and _is_disturbing()):
            return program._look_up(args, kwargs)
        from lamina._torch import tracing

        return tracing.look_up(program, args, kwargs)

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
