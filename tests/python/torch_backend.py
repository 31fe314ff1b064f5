"""Comparing torch.compile(backend="lamina") with eager PyTorch."""

import contextlib
from unittest.mock import patch

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("lamina.torch")

from lamina._partition import Role  # noqa: E402
from lamina.torch import _costs, _parts  # noqa: E402
from lamina.torch._table import ROWS  # noqa: E402

EAGER_REST = {"backend": "lamina", "options": {"rest": "eager"}}


@contextlib.contextmanager
def taking_everything():
    """Every operator that Lamina can run is worth a call, however small its tensors."""

    def role(node):
        return Role.SPREAD if ROWS[str(node.target)].role is Role.SPREAD else Role.ANCHOR

    with patch.multiple(_costs, role_by_size=role, repays=lambda nodes: True):
        yield


class Runs:
    """The parts that run within a `with` block: their operators, and how many PyTorch ran again."""

    def __enter__(self):
        self.operators, self.calls, self.fallbacks = set(), 0, 0
        program, run_in_pytorch = _parts.Runner.program, _parts.Runner.run_in_pytorch

        def noting(runner, sizes):
            self.operators |= {step.operator for step in runner.steps}
            self.calls += 1
            return program(runner, sizes)

        def counting(*args):
            self.fallbacks += 1
            return run_in_pytorch(*args)

        self._patch = patch.multiple(_parts.Runner, program=noting, run_in_pytorch=counting)
        self._patch.start()
        return self

    def __exit__(self, *error):
        self._patch.stop()

    def took(self, name):
        return any(name in operator.split(".") for operator in self.operators)


def compiled(f, **options):
    torch.compiler.reset()
    return torch.compile(f, **(EAGER_REST | {"dynamic": False} | options))


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def with_gradients(f, *args):
    """The results, and the gradients for seeded cotangents."""
    results, generator = listed(f(*args)), torch.Generator().manual_seed(0)
    ys = [y for y in results if y.requires_grad]
    xs = [x for x in args if isinstance(x, torch.Tensor) and x.requires_grad]
    cotangents = [torch.randn(y.shape, dtype=y.dtype, generator=generator).to(y) for y in ys]
    return results, torch.autograd.grad(ys, xs, cotangents, allow_unused=True) if ys else ()


def strides_of(x):
    return [stride for stride, n in zip(x.stride(), x.shape, strict=True) if n > 1]


def assert_agrees(fast, f, *args, **tolerances):
    """Gives the Runs."""
    with Runs() as runs:
        got = with_gradients(fast, *args)
    want = with_gradients(f, *args)
    torch.testing.assert_close(got, want, equal_nan=True, **tolerances)
    assert [*map(strides_of, got[0])] == [*map(strides_of, want[0])]
    return runs


def draw(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, dtype=torch.float64, generator=generator).to(dtype)


def on(device, *tensors):
    """With the same strides."""
    return [x.to(device) for x in tensors]


def covariances(*shape, **options):
    root = draw(*shape, shape[-1], **options)
    return root @ root.mT + torch.eye(shape[-1])
