"""Batched linear algebra and tensor contraction, on the CPU and on CUDA."""

from lamina import linalg
from lamina._core import VERSION as __version__
from lamina._device import DeviceArray, gpu_count, synchronize, to_device, to_host
from lamina._errors import FailedMatrixError
from lamina._products import dot, einsum, matmul, matvec, outer, tensordot, vecdot
from lamina._settings import configure, info

__all__ = [
    "DeviceArray",
    "FailedMatrixError",
    "__version__",
    "configure",
    "dot",
    "einsum",
    "gpu_count",
    "info",
    "linalg",
    "matmul",
    "matvec",
    "outer",
    "synchronize",
    "tensordot",
    "to_device",
    "to_host",
    "vecdot",
]
