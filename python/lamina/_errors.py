"""The package's own exceptions and messages."""

import importlib
from typing import Any

import numpy as np


class FailedMatrixError(np.linalg.LinAlgError):
    """A matrix of a batch could not be factored or solved.

    `index` is the first that failed, and `step` the step of the scan in which it did, or None.
    """

    def __init__(self, message: str, index: tuple[int, ...], step: int = -1) -> None:
        super().__init__(message, index, step)
        self.index = index
        self.step = None if step < 0 else step

    def __str__(self) -> str:
        return str(self.args[0])


class NaNError(FloatingPointError):
    """Under `configure(debug_nans="on")`, an operation gave a NaN.

    `index` is its place in the result, after its item in each vmap. `step` is the step of the scan
    in which it came, or None.
    """

    def __init__(self, message: str, index: tuple[int, ...], step: int = -1) -> None:
        super().__init__(message, index, step)
        self.index = index
        self.step = None if step < 0 else step

    def __str__(self) -> str:
        return str(self.args[0])


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """Imports a module that is optional. `package` is what to install, if that has another name."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, which cannot be imported; "
            f"run: pip install '{package or module}'",
            name=module,
        ) from error
