"""What the peers that run an unrolled program share."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..contenders import Call, Library
from ..process import cache_folder
from .unrolling import Unrolled


class Specialist(Library):
    """A spelling gives an `Unrolled`. Every call writes to the same results, and checks nothing."""

    compiles = True

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        """The arrays are the operands and then the results, for `count` problems or steps."""
        raise NotImplementedError

    def calls(self, case: Any) -> list[Call]:
        return [self._call(unroll(), case.operands) for unroll in case.spellings.get(self.key, ())]

    def _call(self, program: Unrolled, operands: Any) -> Call:
        count, dtype = len(operands[-1]), operands[-1].dtype
        rows = [x.reshape(-1, size) for x, size in zip(operands, program.sizes, strict=True)]
        batch = () if program.is_series else (count,)
        results = [self.empty((*batch, *shape), dtype) for shape in program.shapes]
        arrays = [*map(self.upload, rows)]
        arrays += [y.reshape((*(batch or [1]), -1)) for y in results]
        launch = self.launcher(program, dtype, count, arrays)
        launch()  # compiles, which the race would mistake for a slow call

        def call(kept_alive: list[Any] = arrays) -> list[Any]:
            launch()
            return results

        return call

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.empty(shape, dtype)


def parameters(program: Unrolled) -> list[str]:
    ins = [f"in{i}" for i in range(len(program.sizes))]
    return ins + [f"out{i}" for i in range(len(program.results))]


def cached_file(key: str, suffix: str, make: Callable[[Path], object]) -> Path:
    """Made once for each key, and whole before another process can see it."""
    path = cache_folder() / f"unrolled_{hashlib.sha256(key.encode()).hexdigest()[:32]}{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(draft := path.with_suffix(f".{os.getpid()}"))
        draft.replace(path)
    return path
