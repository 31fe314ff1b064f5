"""NumPy's own tests of einsum, from the installed package, with lm.einsum in its place."""

import functools

import numpy as np
import pytest

import lamina as lm

pytest.importorskip("numpy", "2.4")
numpys = pytest.importorskip("numpy._core.tests.test_einsum")

# Two of Lamina's defaults are not NumPy's.
einsum = functools.partial(lm.einsum, order="K", casting="safe")

# The tests that fail, by how their names end, and the difference in docs/names.md that each meets.
DIFFERENCES = {
    ("views",): "a result is a new array",
    ("longdouble", "paths[g]", "paths[G]"): "there is no longdouble",
    ("object", "object_errors", "object_loop"): "there are no products of objects",
    ("subscript_range",): "labels do not end at 51",
    ("0d_out",): "casting holds whatever `optimize` is",
}


@pytest.fixture(autouse=True)
def _in_its_place(request, monkeypatch):
    monkeypatch.setattr(np, "einsum", einsum)
    for endings, reason in DIFFERENCES.items():
        if request.node.name.endswith(endings):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))


class TestEinsum(numpys.TestEinsum):
    test_einsum_sorting_behavior = None  # it is of einsum_path alone

    @pytest.mark.parametrize("do_opt", [True, False])
    def test_einsum_errors(self, do_opt, monkeypatch):
        """Messages differ."""
        monkeypatch.setattr(numpys, "assert_raises_regex", lambda error, _: pytest.raises(error))
        super().test_einsum_errors(do_opt, einsum)


@pytest.mark.parametrize(
    "name", [n for n in vars(numpys.TestEinsumPath) if "type_input" in n or "spaces" in n]
)
def test_those_of_paths_that_call_einsum(name):
    getattr(numpys.TestEinsumPath(), name)()


test_overlap = numpys.test_overlap
test_einsum_chunking_precision = numpys.test_einsum_chunking_precision
