"""What holds for every thread of the process: its settings, and the memory that it keeps."""

from typing import Any

from lamina import _core


def configure(
    *,
    threads: int | None = None,
    engine: str | None = None,
    isa: str | None = None,
    precision: str | None = None,
    rewrites: str | None = None,
    fusion: str | None = None,
    subnormals: str | None = None,
    strategy: str | None = None,
    checkpoint: str | None = None,
    debug_nans: str | None = None,
) -> None:
    """Changes the settings that are given; if one is refused, none changes.

    threads: the most CPU threads that a call may use; 0 restores OpenMP's default.
    engine: "auto", "own" or "blas": whether Lamina's kernels or a library's do the work.
    isa: "auto", "portable", "avx2", "avx512" or "neon".
    precision: of float32 products on a GPU. "exact"; "tf32", which may round their operands; or
        "split", which may use the tensor cores at float32's accuracy.
    rewrites: "on", or "off" to run programs as they were written.
    fusion: "on", or "off" to give each operation of a program a step of its own.
    subnormals: "keep", or "flush" to let regions on the CPU take them as zero.
    strategy: of products on a GPU. "auto"; or "gemm", "permute", "tiles" or "strided" to force it.
    checkpoint: "auto", "always" or "never": whether a scan's gradient keeps the carries of only
        some steps. Under "auto" it does if they would take over 512 MiB, or 2 GiB on a GPU.
    debug_nans: "off", or "on" to raise `debug.NaNError` for the first operation that gives a NaN.
    """
    _core.configure(
        threads,
        engine,
        isa,
        precision,
        rewrites,
        fusion,
        subnormals,
        strategy,
        checkpoint,
        debug_nans,
    )


def info() -> dict[str, Any]:
    """The version, the settings in force, the BLAS, and a line on each GPU."""
    gpus = [_core.describe_gpu(gpu) for gpu in range(_core.gpu_count())]
    return {"version": _core.VERSION, **_core.settings(), "gpus": gpus}


def release_memory() -> None:
    """Frees the scratch memory that is kept for later calls, by every thread and on every device.

    A thread that is in a call frees its own as that ends. Arrays and CUDA graphs stay valid.
    """
    _core.release_memory()
