"""Which kernels each peer's BLAS has chosen for this CPU. Each answer is empty if unknown."""

import ctypes
from contextlib import suppress
from os.path import dirname
from typing import Any

from threadpoolctl import threadpool_info


class MklVersion(ctypes.Structure):
    _fields_ = (
        ("numbers", ctypes.c_int * 4),
        *((name, ctypes.c_char_p) for name in ("status", "build", "processor", "platform")),
    )


def openblas(package: str) -> str:
    """Of the copy that a package bundles."""
    for pool in threadpool_info():
        if pool["internal_api"] == "openblas" and package in dirname(pool["filepath"]):
            return f", OpenBLAS {pool['version']} with {pool['architecture']} kernels"
    return ""


def mkl(extension: Any) -> str:
    """Of the copy that an extension module links."""
    with suppress(OSError, AttributeError):
        version = MklVersion()
        ctypes.CDLL(extension.__file__).mkl_serv_get_version(ctypes.byref(version))
        return f', MKL {version.numbers[0]} with kernels for "{version.processor.decode()}"'
    return ""


def blis(extension: Any) -> str:
    """Of the copy that an extension module links."""
    with suppress(OSError, AttributeError):
        library = ctypes.CDLL(extension.__file__)
        library.bli_arch_string.restype = ctypes.c_char_p
        return (
            f", BLIS with {library.bli_arch_string(library.bli_arch_query_id()).decode()} kernels"
        )
    return ""
