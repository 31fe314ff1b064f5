"""A long batch made of copies of a short one, so that it is quick to build and to check.

The reference is NumPy's, in float64, on the short batch. Gradients are held to its central
differences along a random direction.
"""

from functools import cached_property

import numpy as np

from ..case import Array, WrongResult, require_form
from . import NUMPY, Program

DISTINCT = 256  # problems in a batch
CHECKED_COPIES = 8  # of a result with a batch axis, spread from the first to the last
STEP = 1e-5
VALUE_TOLERANCE = {"float32": 1e-4, "float64": 1e-11}
GRADIENT_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}  # the differences are good to about 10⁻⁸


class Repeated:
    """Each copy starts at a random place in the cycle, so that reading the wrong one shows."""

    def __init__(self, program: Program, batch: int, dtype: str) -> None:
        self.copies, rest = divmod(batch, DISTINCT)
        if rest or not self.copies:
            raise ValueError(f"a batch of {batch} is no multiple of {DISTINCT}")
        self.program, self.dtype = program, dtype
        self.scale = 1 if program.averages else self.copies  # of a total over the short batch

        starts = np.random.default_rng(1).integers(DISTINCT, size=(self.copies, 1))
        self.problems = ((starts + np.arange(DISTINCT)) % DISTINCT).ravel()
        checked = np.linspace(0, self.copies - 1, CHECKED_COPIES).astype(int)
        self.checked_rows = (checked[:, None] * DISTINCT + np.arange(DISTINCT)).ravel()

        short = program.inputs(DISTINCT, dtype)
        self.operands = self._lengthen(short)
        self.exact = [x.astype(float) if x.dtype == dtype else x for x in short]

    def _lengthen(self, short: list[Array]) -> list[Array]:
        """Indices point into their own copy of the tables, which come before them."""
        operands, table_rows = [], 0
        for x, axis in zip(short, self.program.batch_axes, strict=True):
            if axis is None:
                operands.append(x)
            elif x.shape[axis] != DISTINCT:
                operands.append(np.concatenate([x] * self.copies))
                table_rows = len(x)
            elif x.dtype == self.dtype:
                operands.append(x.take(self.problems, axis))
            else:
                offsets = np.arange(self.copies).repeat(DISTINCT) * table_rows
                operands.append(x[self.problems] + offsets[:, None])
        return operands

    @cached_property
    def _values(self) -> tuple[Array, ...]:
        values = self.program.function(NUMPY)(*self.exact)
        return values if isinstance(values, tuple) else (values,)

    @cached_property
    def _loss(self) -> Array:
        return np.asarray(self.program.loss(NUMPY)(*self.exact))

    @cached_property
    def _slopes(self) -> list[tuple[Array, float]]:
        """For each trained operand, a direction and the short batch's slope along it."""
        rng, loss, slopes = np.random.default_rng(2), self.program.loss(NUMPY), []
        for i in self.program.argnums:
            before, x, after = self.exact[:i], self.exact[i], self.exact[i + 1 :]
            direction = rng.normal(size=x.shape)
            # The libraries' gradients of a symmetric operand agree only in their symmetric part.
            if x.ndim > 1 and np.array_equal(x, x.mT):
                direction = (direction + direction.mT) / 2
            up, down = (loss(*before, x + step * direction, *after) for step in (STEP, -STEP))
            slopes.append((direction, (up - down) / (2 * STEP)))
        return slopes

    def check_values(self, *results: Array) -> None:
        for result, value in zip(results, self._values, strict=True):
            self._check_value(result, value)

    def check_gradients(self, loss: Array, *gradients: Array) -> None:
        self._check_value(loss, self._loss)
        for i, gradient, (direction, slope) in zip(
            self.program.argnums, gradients, self._slopes, strict=True
        ):
            require_form(gradient, self.operands[i].shape, self.dtype)
            weight = self.scale
            if self.program.batch_axes[i] is not None:
                gradient = gradient[self.checked_rows].astype(float) * self.copies
                direction = direction[self.problems[self.checked_rows]]
                weight *= CHECKED_COPIES
            # Along a standard normal direction, an error shows at about its own norm.
            error = abs(np.vdot(gradient, direction) - weight * slope)
            norm = np.linalg.norm(gradient) * np.sqrt(weight / self.scale)
            if not error < GRADIENT_TOLERANCE[self.dtype] * norm:
                raise WrongResult(f"error {error:.1e} in gradient {i}, of norm {norm:.1e}")

    def _check_value(self, result: Array, value: Array) -> None:
        if value.shape[:1] == (DISTINCT,):
            require_form(result, (len(self.problems), *value.shape[1:]), self.dtype)
            result, value = result[self.checked_rows], value[self.problems[self.checked_rows]]
        else:
            require_form(result, value.shape, self.dtype)
            value = value * self.scale
        error = np.abs(result - value).max() / np.abs(value).max()
        if not error <= VALUE_TOLERANCE[self.dtype]:  # written so that NaN fails
            raise WrongResult(f"relative error {error:.1e}")
