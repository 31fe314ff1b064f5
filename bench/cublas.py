"""cuBLAS gemm with nothing in between: every argument is converted before the timing starts."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int, c_size_t, c_void_p
from typing import Any

WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends for Hopper


class Handle:
    """A cuBLAS handle on the default stream, in the default math mode, which excludes TF32."""

    def __init__(self, cupy: Any) -> None:
        # Once CuPy has found and loaded the library, its bare name is enough.
        cupy.cuda.device.get_cublas_handle()
        major = cupy.cuda.runtime.runtimeGetVersion() // 1000
        self.library = ctypes.CDLL(f"libcublas.so.{major}")
        self.handle = c_void_p()
        self.workspace = cupy.empty(WORKSPACE_BYTES, "uint8")
        _require_success(self.library.cublasCreate_v2(byref(self.handle)))
        workspace = c_void_p(self.workspace.data.ptr), c_size_t(WORKSPACE_BYTES)
        _require_success(self.library.cublasSetWorkspace_v2(self.handle, *workspace))

    def version(self) -> str:
        number = c_int()
        _require_success(self.library.cublasGetVersion_v2(self.handle, byref(number)))
        return f"{number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"

    def bind_gemm(self, a: Any, b: Any, out: Any) -> Callable[[], Any]:
        """The call for out = a @ b, on CuPy matrices: `out` in C order, the others in either."""
        gemm, scalar = {
            "float32": (self.library.cublasSgemm_v2, c_float),
            "float64": (self.library.cublasDgemm_v2, c_double),
        }[out.dtype.name]
        # cuBLAS is column-major, so it is asked for out.T = b.T @ a.T.
        (m, k), n = a.shape, b.shape[1]
        arguments = (
            *(self.handle, _operation(b), _operation(a), n, m, k),
            *(byref(scalar(1)), *_storage(b), *_storage(a), byref(scalar(0)), *_storage(out)),
        )

        def call(operands: tuple[Any, ...] = (a, b)) -> Any:  # the default keeps them allocated
            _require_success(gemm(*arguments))
            return out

        return call


def _operation(matrix: Any) -> int:
    return 0 if matrix.flags.c_contiguous else 1  # CUBLAS_OP_N, CUBLAS_OP_T


def _storage(matrix: Any) -> tuple[c_void_p, int]:
    """The address and the leading dimension."""
    return c_void_p(matrix.data.ptr), matrix.shape[1 if matrix.flags.c_contiguous else 0]


def _require_success(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"cuBLAS status {status}")
