"""Calls of other people's PyTorch code, as their users write them, on a batch of small problems."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from ..case import Array

Function = Callable[..., Any]


class Draws:
    def __init__(self, batch: int) -> None:
        self.batch, self.rng = batch, np.random.default_rng(0)

    def normal(self, *core: int) -> Array:
        return self.rng.normal(size=(self.batch, *core))

    def positive(self, *core: int) -> Array:
        return self.rng.uniform(0.5, 1.5, (self.batch, *core))

    def covariances(self, n: int) -> Array:
        root = self.normal(n, n)
        return np.asarray(root @ root.swapaxes(1, 2) / n + np.eye(n))

    def near(self, core: Any, spread: float) -> Array:
        return np.asarray(core + spread * self.normal(*np.shape(core)))


class Call(NamedTuple):
    package: str
    build: Callable[[Any, Any], Function]  # from the package, and a tensor like the operands
    draw: Callable[[Draws], list[Array]]
    factors: bool  # it has a factorization or a solve
    has_gradient: bool = True
    oldest_torch: str = "2.11"  # that is known to compile it

    def is_available(self) -> bool:
        is_installed = find_spec(self.package.partition(".")[0])
        return bool(is_installed and import_module("torch").__version__ >= self.oldest_torch)

    def function(self, like: Any) -> Function:
        jit = import_module("torch").jit  # GPyTorch wants `script`, which later PyTorch lacks
        with patch.object(jit, "script", getattr(jit, "script", lambda f: f), create=True):
            package = import_module(self.package)
        return self.build(package, like)


def normal_log_prob(d: Any, like: Any) -> Function:
    return lambda mean, covariance, x: d.MultivariateNormal(mean, covariance).log_prob(x)


def normal_kl(d: Any, like: Any) -> Function:
    normal = d.MultivariateNormal
    return lambda m, p, n, q: d.kl_divergence(normal(m, p), normal(n, q))


def wishart_log_prob(d: Any, like: Any) -> Function:
    return lambda df, scale, x: d.Wishart(df, scale).log_prob(x)


def low_rank_log_prob(d: Any, like: Any) -> Function:
    return lambda mean, w, diagonal, x: d.LowRankMultivariateNormal(mean, w, diagonal).log_prob(x)


def gaussian_process(gp: Any, like: Any) -> Function:
    """The marginal likelihood of each of many small data sets."""
    kernel = gp.kernels.ScaleKernel(gp.kernels.RBFKernel()).to(like).requires_grad_(False)
    likelihood = gp.likelihoods.GaussianLikelihood().to(like).requires_grad_(False)
    return lambda x, mean, y: likelihood(
        gp.distributions.MultivariateNormal(mean, kernel(x))
    ).log_prob(y)


def kalman_step(kf: Any, like: Any) -> Function:
    """A point in a plane, at a steady velocity."""
    move, see = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
    model = kf.KalmanFilter(*map(like.new_tensor, (move, see, 0.1 * np.eye(4), np.eye(2))))

    def step(mean: Any, covariance: Any, sighting: Any) -> Any:
        state = model.update(model.predict(kf.GaussianState(mean, covariance)), sighting)
        return state.mean, state.covariance

    return step


def arm(pk: Any, like: Any) -> Any:
    """Six hinges in a row."""
    joints = (
        f'<link name="{i + 1}"/><joint name="j{i}" type="continuous"><parent link="{i}"/>'
        f'<child link="{i + 1}"/><origin xyz="0.1 0 0.3" rpy="0.2 0 0"/>'
        f'<axis xyz="{axis}"/></joint>'
        for i, axis in enumerate(["0 0 1", "0 1 0", "1 0 0"] * 2)
    )
    urdf = f'<robot name="arm"><link name="0"/>{"".join(joints)}</robot>'
    return pk.build_serial_chain_from_urdf(urdf, "6").to(dtype=like.dtype, device=like.device)


def forward_kinematics(pk: Any, like: Any) -> Function:
    chain = arm(pk, like)
    return lambda angles: chain.forward_kinematics(angles).get_matrix()


def perceptron(torch: Any, like: Any) -> Function:
    rng = np.random.default_rng(2)
    sizes = pairwise([32, 128, 128, 10])
    layers = [[like.new_tensor(rng.normal(0, m**-0.5, s)) for s in ((n, m), n)] for m, n in sizes]

    def forward(x: Any) -> Any:
        for weight, bias in layers:
            x = torch.nn.functional.gelu(torch.nn.functional.linear(x, weight, bias))
        return x.log_softmax(-1)

    return forward


def named(name: str) -> Callable[[Any, Any], Function]:
    return lambda package, like: getattr(package, name)


SQUARE = [[0.0, 0], [1, 0], [1, 1], [0, 1]]
CALLS = {
    "MultivariateNormal.log_prob": Call(
        "torch.distributions",
        normal_log_prob,
        lambda d: [d.normal(6), d.covariances(6), d.normal(6)],
        factors=True,
    ),
    "kl_divergence": Call(
        "torch.distributions",
        normal_kl,
        lambda d: [d.normal(4), d.covariances(4), d.normal(4), d.covariances(4)],
        factors=True,
        oldest_torch="2.16",
    ),
    "Wishart.log_prob": Call(
        "torch.distributions",
        wishart_log_prob,
        lambda d: [5 + d.positive(), d.covariances(4), d.covariances(4)],
        factors=True,
    ),
    "LowRankMultivariateNormal.log_prob": Call(
        "torch.distributions",
        low_rank_log_prob,
        lambda d: [d.normal(8), d.normal(8, 3), d.positive(8), d.normal(8)],
        factors=True,
    ),
    "GaussianLikelihood": Call(
        "gpytorch",
        gaussian_process,
        lambda d: [d.normal(8, 2), d.normal(8), d.normal(8)],
        factors=True,
    ),
    "KalmanFilter.update": Call(
        "torch_kf",
        kalman_step,
        lambda d: [d.normal(4, 1), d.covariances(4), d.normal(2, 1)],
        factors=True,
    ),
    "special_procrustes": Call(
        "roma", named("special_procrustes"), lambda d: [d.near(np.eye(3), 0.2)], factors=True
    ),
    "get_perspective_transform": Call(
        "kornia.geometry",
        named("get_perspective_transform"),
        lambda d: [d.near(SQUARE, 0.05), d.near(SQUARE, 0.05)],
        factors=False,
    ),
    "rotvec_to_rotmat": Call(
        "roma", named("rotvec_to_rotmat"), lambda d: [d.normal(3)], factors=False
    ),
    "forward_kinematics": Call(
        "pytorch_kinematics", forward_kinematics, lambda d: [d.normal(6)], factors=False
    ),
}
MLP = Call("torch", perceptron, lambda d: [d.normal(32)], factors=False)
