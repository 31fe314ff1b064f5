"""The package's own exceptions."""

import numpy as np


class FailedMatrixError(np.linalg.LinAlgError):
    """A matrix of a batch could not be factored or solved. `index` is the first that failed."""

    def __init__(self, message: str, index: tuple[int, ...]) -> None:
        super().__init__(message, index)
        self.index = index

    def __str__(self) -> str:
        return str(self.args[0])
