"""JAX's arrays and tracers, as a kind. `lamina.jax`, which imports JAX, waits for a call."""

import sys
from collections.abc import Sequence
from typing import Any

from lamina import _host, _kinds, _loans
from lamina._host import CPU
from lamina._kinds import Kind


class Jax(Kind):
    name = "a JAX array"
    has_autograd = runs_calls = True
    on_capture = (
        "a compiled function captures a value that JAX is tracing, which would be out of date at "
        "its next call; pass it to the program as an argument"
    )

    def gpu_of(self, array: Any) -> int:
        """A program is recorded as for the CPU, and runs wherever XLA puts its arguments."""
        return CPU

    def dtype_of(self, array: Any) -> str:
        return _host.dtype_name(array.dtype)

    def is_weak(self, array: Any) -> bool:
        return bool(getattr(array, "weak_type", False) and not array.shape)

    def adopt(self, value: Any, gpu: int) -> Any:
        return sys.modules["jax"].numpy.asarray(value)

    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        return sys.modules["jax"].numpy.empty(shape, dtype)

    def tracks(self, values: Sequence[Any]) -> bool:
        return any(isinstance(x, sys.modules["jax"].core.Tracer) for x in values)

    def detached(self, array: Any) -> Any:
        return sys.modules["jax"].lax.stop_gradient(array) if self.tracks((array,)) else array

    def view(self, array: Any) -> Any:
        if self.tracks((array,)):
            raise TypeError(
                "a value that JAX is tracing has no data yet; return it from the jitted function, "
                "and use it there"
            )
        return _kinds.borrowed(array)

    def capsule(self, array: Any) -> object:
        return _kinds.capsule_of(self.view(array))

    def host_copy(self, array: Any) -> object:
        view = self.view(array)
        return (_kinds.kind_of(view) or _kinds.NUMPY).host_copy(view)

    def loan(self, array: Any) -> _loans.Loan:
        return _loans.Loan(array, lambda: False)

    def call(self, recording: Any, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        from lamina.jax._programs import call

        return call(recording, leaves, check)


def install() -> None:
    _kinds.register("jax", "Array", Jax())
