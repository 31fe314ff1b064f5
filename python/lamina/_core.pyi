"""The C extension. A capsule is a DLPack capsule, which is borrowed and not consumed."""

from typing import Any, Protocol

VERSION: str
DTYPES: dict[str, int]

class Operation(Protocol):
    def __call__(self, inputs: tuple[Any, ...], out: Any, check: bool, /, *params: Any) -> Any:
        """Takes the table's parameters in order; None, or leaving one out, gives its default."""

def operation(name: str, /) -> Operation: ...
def infer(
    name: str, capsules: tuple[object, ...], params: tuple[Any, ...], /
) -> list[tuple[tuple[int, ...], str]]:
    """The shape and the dtype's name of each result."""

def run(
    name: str,
    capsules: tuple[object, ...],
    params: tuple[Any, ...],
    outputs: tuple[object, ...],
    check: bool,
    stream: int,
    /,
) -> None: ...
def make_capsule(
    owner: object,
    address: int,
    dtype: int,
    gpu: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    versioned: bool,
    /,
) -> object:
    """Keeps `owner` alive. `gpu` is -1 for the CPU, and strides count elements."""

def configure(
    threads: int | None, engine: str | None, isa: str | None, precision: str | None, /
) -> None: ...
def settings() -> dict[str, Any]: ...
def set_device_array_type(device_array: type, /) -> None: ...
def gpu_count() -> int: ...
def describe_gpu(gpu: int, /) -> str: ...
def allocate(size: int, gpu: int, /) -> tuple[object, int]:
    """The owner of `size` bytes of GPU memory, and their address."""

def transfer(source: object, destination: object, /) -> None: ...
def synchronize(gpu: int, /) -> None: ...
