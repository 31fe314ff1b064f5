"""The C extension. A capsule is a DLPack capsule, which is borrowed and not consumed."""

from typing import Any, Protocol

VERSION: str
DTYPES: dict[str, int]

class Operation(Protocol):
    def __call__(self, inputs: tuple[Any, ...], out: Any, check: bool, /, *params: Any) -> Any:
        """Takes the table's parameters in order; None, or leaving one out, gives its default."""

OPERATIONS: dict[str, Operation]  # those that `operation` has given

def operation(name: str, /) -> Operation: ...
def has_operation(name: str, /) -> bool: ...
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
    is_copy: bool = False,
    /,
) -> object:
    """Keeps `owner` alive. `gpu` is -1 for the CPU, and strides count elements."""

def describe_capsule(capsule: object, /) -> tuple[tuple[int, ...], str, tuple[int, ...], int]:
    """Its shape, its dtype's name, its strides and its address."""

def work_alone(flag: bool, /) -> None:
    """Whether the calling thread's work takes no other thread, whatever is configured."""

def configure(
    threads: int | None,
    engine: str | None,
    isa: str | None,
    precision: str | None,
    rewrites: str | None,
    fusion: str | None,
    subnormals: str | None,
    strategy: str | None,
    checkpoint: str | None,
    debug_nans: str | None,
    /,
) -> None: ...
def settings() -> dict[str, Any]: ...
def release_memory() -> None: ...
def set_device_array_type(device_array: type, /) -> None: ...
def set_torch_types(tensor: type, parameter: type, /) -> None: ...
def set_torch_functions(torch: Any, any_requires_grad: Any, watchers: tuple[Any, ...], /) -> None:
    """An operation takes CPU tensors by itself while every one of the watchers returns false."""

def set_cupy_type(ndarray: type, /) -> None: ...
def is_plain(array: object, /) -> bool:
    """Whether a tensor or a CuPy array can be read as it lies. False if that takes more checks."""

def gpu_count() -> int: ...
def describe_gpu(gpu: int, /) -> str: ...
def allocate(size: int, gpu: int, /) -> tuple[object, int]:
    """The owner of `size` bytes of GPU memory, and their address."""

def transfer(source: object, destination: object, /) -> None: ...
def synchronize(gpu: int, /) -> None: ...

# A value of a graph: its lam_var, its shape, its dtype's name, and whether it is weak.
Described = tuple[int, tuple[int, ...], str, bool]

def graph_open() -> object:
    """A graph, which only this thread may use, and which it must close."""

def graph_close(graph: object, /) -> None: ...
def graph_check(graph: object, /) -> None:
    """Raises the graph's first error, if it has had one."""

def graph_locate(graph: object, file: str = ..., line: int = ..., /) -> None:
    """Says where the nodes that follow come from; without a file, from nowhere."""

def graph_input(
    graph: object, dtype: int, shape: tuple[int, ...], weak: bool, movable: bool, sized: bool, /
) -> Described: ...
def contents(capsule: object, /) -> bytes:
    """The elements of an array on the host, in row-major order."""

def checksum(capsule: object, /) -> int:
    """Of the elements of an array on the host, and their places."""

# From here to scan_cancel, each takes its lam_vars in tuples, and gives the values that it adds.
def graph_constant(
    graph: object, capsule: object, weak: bool, sized: bool, /
) -> list[Described]: ...
def graph_number(graph: object, value: float, /) -> list[Described]: ...
def graph_apply(
    graph: object, name: str, inputs: tuple[int, ...], params: tuple[Any, ...], check: bool, /
) -> list[Described]: ...
def graph_print(graph: object, format: str, values: tuple[int, ...], /) -> list[Described]: ...
def graph_vjp(
    graph: object, ys: tuple[int, ...], cotangents: tuple[int, ...] | None, xs: tuple[int, ...], /
) -> list[Described]:
    """Without cotangents, there is one scalar y."""

def graph_jvp(
    graph: object, xs: tuple[int, ...], tangents: tuple[int, ...], ys: tuple[int, ...], /
) -> list[Described]: ...
def graph_jacobian(
    graph: object, ys: tuple[int, ...], xs: tuple[int, ...], reverse: bool, /
) -> list[Described]:
    """A block for each y, and then each x."""

def custom_begin(
    graph: object, ys: tuple[int, ...], xs: tuple[int, ...], is_vjp: bool, passes_tangents: bool, /
) -> list[Described]:
    """Gives a vjp its cotangents; or a jvp its own results, and then its tangents."""

def custom_end(
    graph: object, values: tuple[int, ...], n_ys: int, is_vjp: bool, /
) -> list[Described]: ...
def subgraph_begin(graph: object, name: str, arguments: tuple[int, ...], /) -> list[Described]: ...
def subgraph_end(graph: object, values: tuple[int, ...], /) -> list[Described]: ...
def subgraph_repeat(
    graph: object, earlier: tuple[int, ...], arguments: tuple[int, ...], /
) -> list[Described]:
    """Calls the body again that gave the `earlier` results."""

def vmap_begin(
    graph: object, size: int, arguments: tuple[int, ...], axes: tuple[int, ...], /
) -> list[Described]: ...
def vmap_end(
    graph: object, values: tuple[int, ...], axes: tuple[int | None, ...], /
) -> list[Described]: ...
def while_begin(
    graph: object, condition: tuple[int], max_steps: int, initial: tuple[int, ...], /
) -> list[Described]: ...
def while_end(
    graph: object, condition: tuple[int], values: tuple[int, ...], check: bool, /
) -> list[Described]: ...
def branch_begin(graph: object, condition: tuple[int], /) -> list[Described]: ...
def branch_end(graph: object, values: tuple[int, ...], /) -> list[Described]: ...
def graph_choose(graph: object, inputs: tuple[int, int, int], /) -> list[Described]: ...
def scan_begin(graph: object, length: int, reverse: bool, /) -> list[Described]: ...
def scan_bind(graph: object, var: tuple[int], carries: bool, /) -> list[Described]:
    """A carry that starts as that value, or its slice."""

def scan_end(graph: object, values: tuple[int, ...], /) -> list[Described]: ...
def scan_cancel(graph: object, /) -> list[Described]: ...
def program_create(graph: object, outputs: tuple[int, ...], /) -> object: ...
def fingerprint(args: tuple[Any, ...], /) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
    """A key for the structure, shapes, dtypes and devices of the arguments, and their leaves.

    None unless they are plain containers of plain arrays, of any kind, and Python's scalars.
    """

def program_call(program: object, leaves: tuple[Any, ...], check: bool, /) -> tuple[Any, ...]:
    """Gives ndarrays and DeviceArrays. Here and below, a leaf may also be a capsule."""

def program_infer(
    program: object, leaves: tuple[object, ...], /
) -> list[tuple[tuple[int, ...], str, int]]:
    """The shape, the dtype's name and the GPU, or -1, of each result."""

def program_run(
    program: object,
    leaves: tuple[object, ...],
    outputs: tuple[object, ...],
    check: bool,
    stream: int,
    /,
) -> None: ...
def program_explain(
    program: object,
    leaves: tuple[object, ...],
    check: bool,
    source: bool,
    stages: bool,
    json: bool,
    /,
) -> str: ...
def xla_offer(program: object, key: str, check: bool, /) -> object:
    """While the result lives, XLA can compile a call of the program under that key of 32 bytes."""

def xla_target(is_gpu: bool, /) -> tuple[object, object, object]:
    """Capsules of the handler of such calls, and of the number and the description of its state."""
