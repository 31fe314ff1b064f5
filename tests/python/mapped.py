"""The reference for vmap: a Python loop over the items."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from lamina._trees import flatten


def loop(f, in_axes, *args):
    """f's results for each item, each stacked along a first axis, in a flat tuple."""
    pairs = list(zip(args, in_axes, strict=True))
    [size] = {x.shape[axis] for x, axis in pairs if axis is not None}
    items = (
        [x if axis is None else np.array(x.take(k, axis)) for x, axis in pairs] for k in range(size)
    )
    results = (flatten(f(*item))[0] for item in items)
    return tuple(map(np.stack, zip(*results, strict=True)))


def assert_same(got, want, rtol=1e-10):
    """Two flat tuples of arrays. A real one may differ by `rtol` of its largest entry, or of 1."""
    for ours, theirs in zip(got, want, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind in "biu":
            assert_array_equal(ours, theirs)
        else:
            assert_allclose(ours, theirs, rtol=0, atol=rtol * np.abs(theirs).max(initial=1))


def as_tuple(f):
    return lambda *args: tuple(flatten(f(*args))[0])
