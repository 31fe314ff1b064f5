"""Convolution of images."""

from collections.abc import Sequence

from lamina._arguments import Array, is_sequence
from lamina._core import operation

_conv2d = operation("conv2d")


def conv2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    out: Array | None = None,
) -> Array:
    """Cross-correlates images (n, c, height, width) with filters (o, c / groups, height, width).

    `bias` is (o,). `stride`, `padding` and `dilation` are each a number, or a pair for the height
    and the width.
    """
    along = [each if is_sequence(each) else (each,) for each in (stride, padding, dilation)]
    return _conv2d((x, w) if bias is None else (x, w, bias), out, True, *along, groups)
