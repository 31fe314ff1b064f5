"""What the core asks of a framework that differentiates or compiles the code around its calls."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Framework(Protocol):
    def is_compiling(self) -> bool:
        """Whether the framework's compiler is reading the caller, and not running it."""

    def call_in_graph(self, program: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call of the program with that name a part of the compiler's graph."""

    def call_outside_graph(
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Result:
        """Has the compiler break its graph, and leave the call to run as it is."""

    def call_tracked(self, recording: Any, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        """Runs a Recording as an operation of the framework's, which its kind has intercepted."""

    def look_up(self, program: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """As `Program._look_up`, for arguments that the framework may be tracing or casting."""

    def look_up_operation(
        self, record: Callable[..., Any], params: tuple[Any, ...], arrays: list[Any]
    ) -> tuple[Any, list[Any]]:
        """The same for one operation: `record(params, types)`, and the arrays to run that on."""

    def gradients_in_sight(self) -> AbstractContextManager[None]:
        """Within it, what is computed from a parameter does not pass for a constant."""

    def bfloat16_array(self, contents: bytes) -> Any | None:
        """A vector on the host, of a dtype that NumPy alone lacks. None if it cannot make one."""


active: Framework  # set as the package is imported
