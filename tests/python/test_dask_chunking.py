"""lamina.dask gives what a function gives on the whole arrays, or refuses it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from bench.programs import BY_NAME, LAMINA

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lamina_dask = pytest.importorskip("lamina.dask")
map_chunks, sum_chunks = lamina_dask.map_chunks, lamina_dask.sum_chunks

la = lm.linalg
X = np.random.default_rng(0).normal(size=(11, 3))
W = np.array([0.3, -0.2, 0.5])
LOW = np.tril(np.ones((3, 3))) + np.eye(3)


def chunked(x=X):
    return da.from_array(x, ((4, 1, 0, 6), *x.shape[1:]))


def loss(w, x):
    return lm.sum(lm.tanh(x @ w) ** 2)


def with_prior(w, x):
    return loss(w, x) + w @ w


def over_columns(step, init):
    return lambda w, x: lm.scan(lambda carry, column: step(w, carry, column), init, x.T)


def halved(x, max_steps=9):
    return lm.while_loop(lambda x: lm.sum(x * x) > 0.1, lambda x: x / 2, x, max_steps)


softened = lm.custom_jvp(lm.tanh)
softened.defjvps(lambda t, value, x: t)

SOUND = {
    "entries": lambda w, x: lm.where(x > 0, lm.exp(x) * w, x - x.mean(1, keepdims=True)),
    "each entry's derivatives": lambda w, x: lm.vmap(
        lambda row: (lm.jacfwd(lambda r: softened(r * w))(row), lm.jvp(lm.sin, (row,), (w,))[1])
    )(x),
    "each entry's order": lambda w, x: (lm.sort(x), lm.cumsum(x, 1), lm.special.softmax(x, 1)),
    "each entry's searches": lambda w, x: (lm.argmin(x, 1), lm.isin(x, w), lm.linalg.norm(x, 1, 1)),
    "each entry's reductions": lambda w, x: (x.max(1), lm.logsumexp(x.T, 0), x[:, ::-1][:, 1:]),
    "NumPy's functions": lambda w, x: (
        np.cross(np.roll(x, 1, 1), np.flip(x, -1)),
        np.trace(np.moveaxis(np.tile(x, 3).reshape(-1, 3, 3), 0, -1)),
        np.kron(np.repeat(x, 2, 1), w),
    ),
    "a whole slice": lambda w, x: x[: len(x)],
    "matrices": lambda w, x: la.logm(x[:, :, None] * x[:, None] + lm.eye(3)),
    "a function of matrices": lambda w, x: la.funm(la.makediag(x), lm.tanh),
    "columns of a solve": lambda w, x: (la.solve(LOW, x.T), la.lstsq(LOW, x.T)[0]),
    "rows of a solve": lambda w, x: la.trsm(LOW, x, rightside=True),
    "a table": lambda w, x: lm.take(w, (x > 0).astype(int)),
    "each entry's indices": lambda w, x: (
        lm.take_along_axis(x, (x > 0).astype(int), 1),
        x[:, None][:, [0, 0], [2, 1]],
        x.at[:, 1].set(x[:, 0]).at[:, [2, 2]].add(x[:, :2]),
    ),
    "a histogram": lambda w, x: (
        lm.zeros(2).at[(x > 0).astype(int)].add(x).at[(x < 1).astype(int)].add(1)
    ),
    "a column of ones": lambda w, x: lm.concatenate([np.ones((len(x), 1)), x], 1),
    "flat and back": lambda w, x: lm.sin(x.reshape(-1)).reshape(len(x), 3),
    "flat by columns": lambda w, x: lm.sin(x.T.reshape(-1)).reshape(3, -1),
    "a convolution": lambda w, x: lm.conv2d(x[:, None, None], w[None, None, None, :2]),
    "three aligned operands": lambda w, x: lm.einsum("bi,bj,bi->bj", x, x, x),
    "an addend": lambda w, x: la.gemm(x[:, :, None], x[:, None], la.makediag(x)),
    "products over the batch": lambda w, x: (
        x.T @ x,
        la.syrk(x, True),
        lm.einsum("bi,bi,b", x, x, x[:, 0]),
    ),
    "a sum of pieces": lambda w, x: lm.concatenate([x, x * x]).sum(0),
    "a sum, rearranged": lambda w, x: lm.stack([(LOW @ x.sum(0))[::-1], -x.sum(0) / w]).mean(1),
    "a sum, solved for": lambda w, x: la.solve(LOW, x.sum(0)),
    "Python's sum": lambda w, x: sum(lm.sum(x[:, i] ** i) for i in range(3)),
    "a count": lambda w, x: (len(x), lm.sum(x > 0)),
    "a term for each entry": lambda w, x: loss(w, x) - len(x) * (0.5 * np.log(7) + lm.sum(w)),
    "a mean that is not used": lambda w, x: (x.mean(), x.sum())[1],
    "zeros": lambda w, x: (lm.zeros_like(w), lm.zeros_like(x - x.mean(0))),
    "gradients": lm.value_and_grad(loss, (0, 1)),
    "a second derivative": lm.grad(lambda w, x: lm.grad(loss)(w, x) @ W),
    "a gradient that no constant reaches": lm.grad(lambda w, x: loss(w, x) + 100),
    "a gradient that no prior reaches": lm.grad(lambda w, x: loss(w, x) + w @ w, 1),
    "each entry's gradient": lambda w, x: lm.grad(lambda w: lm.sum(lm.sin(w * x)))(
        lm.broadcast_to(w, x.shape)
    ),
    "a pullback": lambda w, x: lm.vjp(lambda w: lm.sin(x * w), w)[1](x),
    "a scan over time": over_columns(lambda w, c, x: (lm.tanh(c * w[0] + x),) * 2, 1.0),
    "a scan that adds up": over_columns(lambda w, c, x: (c * w[0] + x.sum(), c), 0.0),
    "a vmap along the batch": lm.vmap(lambda w, x: lm.sort(x) - x.mean() + w, (None, 0), -1),
    "one whose result is shared": lambda w, x: lm.vmap(lambda: w, axis_size=len(x))(),
    "one along another axis": lm.vmap(lambda w, x: (w * x, lm.sum(w * x)), (0, 1)),
    "one within another": lm.vmap(lm.vmap(lambda w, x: w * x), (None, 0)),
    "one of a gradient": lm.vmap(lm.grad(with_prior), (None, 0)),
    "the gradient of one": lm.grad(lambda w, x: lm.sum(lm.vmap(with_prior, (None, 0))(w, x))),
    "one of a while loop": lambda w, x: lm.vmap(halved)(x) * halved(w),
    "one of a cond": lambda w, x: lm.vmap(lambda x: lm.cond(x[0] > 0, lambda: x, lambda: w))(x),
    "the gradient of both": lm.grad(
        lambda w, x: lm.vmap(lambda x: lm.cond(x[0] > 0, halved, lm.sin, w * x))(x).sum()
    ),
    "a cond on what is shared": lambda w, x: lm.cond(w[0] > 0, lm.sin, lm.cos, x),
    "one of a scan": lambda w, x: lm.vmap(lambda x: lm.scan(lambda c, x: (c * x, c), w, x))(x),
}


@pytest.mark.parametrize("f", SOUND.values(), ids=SOUND)
def test_a_sound_function_gives_the_whole_batchs_results(f):
    [got], want = dask.compute(sum_chunks(f, W, chunked())), lm.compile(f)(W, X)
    flatten = lm._trees.flatten
    for ours, whole in zip(flatten(got)[0], flatten(want)[0], strict=True):
        assert_allclose(ours, whole, atol=1e-13, strict=True)


UNSOUND = {
    "take the sum, and divide": [
        lambda w, x: x.mean(),
        lambda w, x: x - x.mean(0),
        lambda w, x: lm.vmap(lambda row: row - x.mean(0))(x),
        lambda w, x: lm.vmap(lm.mean, 1)(x),
        lm.grad(lambda w, x: lm.mean(x @ w), 1),
    ],
    "reduce those with Dask": [
        lambda w, x: x.max(),
        lambda w, x: lm.logsumexp(x, 0),
        lambda w, x: lm.exp(x - x.max()),
    ],
    "such as a prior": [
        with_prior,
        lm.grad(with_prior),
        lm.grad(lambda w, x: (loss(w, x) + 1) * w[0]),
        lm.grad(lambda w, x: lm.grad(with_prior)(w, x)[0]),
        lambda w, x: lm.grad(lambda z: x.sum() + z)(0.0),
        lambda w, x: (x.sum(), w),
        lm.grad(lambda w, x: x.sum() * w[0] + lm.cond(w[0] > 0, halved, lm.sin, w).sum()),
        lambda w, x: w.at[(x > 0).astype(int)].add(x),
        lambda w, x: lm.stack([x.sum(), 1.0]),
        lm.grad(lambda w, x: lm.sum(lm.vmap(lambda w, x: w * w + x.sum(), (0, 1))(w, x))),
        lambda w, x: la.gemm(x.T, x, LOW),
        over_columns(lambda w, c, x: (c + x.sum(), None), 1.0),
        over_columns(lambda w, c, x: (x.sum(), c), 1.0),
    ],
    "needs a finished sum": [
        lambda w, x: x.sum() ** 2,
        lambda w, x: x.sum() * x.sum(),
        lambda w, x: 1 / x.sum(),
        lambda w, x: x / x.sum(0),
        lambda w, x: lm.vmap(lambda row: row * x.sum(0))(x),
        lambda w, x: lm.vmap(lambda row: lm.sum(x @ row))(x),
        lambda w, x: x.sum() / len(x),
        lambda w, x: x * len(x),
        lambda w, x: x.sum().astype(int),
        lambda w, x: lm.where(x.sum() > 0, w, 0),
        lambda w, x: halved(x),
        lambda w, x: lm.cond(x.sum() > 0, lm.sin, lm.cos, x),
        lambda w, x: lm.broadcast_to(x.sum(0), x.shape),
        lambda w, x: la.solve(x.T @ x, x.sum(0)),
        lm.grad(lambda w, x: lm.log(loss(w, x))),
        # The first step sees nothing but a number.
        over_columns(lambda w, c, x: (lm.sum(c) + x, None), 0.0),
    ],
    "goes along the batch": [
        lambda w, x: x[0],
        lambda w, x: x[::-1],
        lambda w, x: np.flip(x[..., None, None], 0),
        lambda w, x: np.flip(x),
        lambda w, x: np.roll(x[..., None, None], 1, 0),
        lambda w, x: np.roll(x, 1),
        lambda w, x: np.tile(x, (2, 1)).reshape(-1, 6),
        lambda w, x: np.repeat(x, 2, 0).reshape(6, -1).T,
        lambda w, x: np.kron(LOW, x).reshape(-1, 27),
        lambda w, x: x[:1000],
        lambda w, x: x[np.array([0, 0])],
        lambda w, x: x[(x[:, 0] > 0).astype(int)],
        lambda w, x: x.at[0].set(1),
        lambda w, x: x.at[:, (x[:, 0] > 0).astype(int)].add(1),
        lambda w, x: w.at[(x > 0).astype(int)].set(x),
        lambda w, x: lm.take_along_axis(x, (x > 0).astype(int), 0),
        lambda w, x: lm.tril(x),
        lambda w, x: lm.sort(x, 0),
        lambda w, x: lm.vmap(lm.sort, 1)(x),
        lambda w, x: lm.vmap(lambda row: x @ row)(x).sum(1),
        lambda w, x: lm.vmap(lm.multiply)(x.reshape(-1), x.T.reshape(-1)).sum(),
        lambda w, x: lm.cumsum(x, 0),
        lambda w, x: lm.special.softmax(x),
        lambda w, x: lm.isin(x, x),
        lambda w, x: lm.diagonal(lm.concatenate([x] * 4, 1)),
        lambda w, x: la.pinv(x[:, :1]),
        lambda w, x: la.qr(x[:, :1])[0],
        lambda w, x: (x @ x.T).sum(1),
        lambda w, x: (x[:, 0, None] * x[:, 1]).sum(),
        lambda w, x: lm.einsum("ai,bi->", x, x),
        lambda w, x: lm.einsum("ai,ai,bj,bj->a", x, x, x, x),
        lambda w, x: x.reshape(3, -1),
        lambda w, x: x.T.reshape(-1, 3),
        lambda w, x: lm.vecdot(x.reshape(-1), x.T.reshape(-1)),
        lambda w, x: lm.concatenate([x, w[None]]).sum(0),
        lambda w, x: (x.T > 0) @ (x > 0),
        lambda w, x: lm.scan(lambda c, row: (c + row,) * 2, 0.0, x)[1],
        lambda w, x: lm.scan(lambda c, _: (c * w[0], None), x, length=len(x))[0],
    ],
    "length of the whole batch": [
        lambda w, x: x.sum() * (1 / len(x)),
        lambda w, x: x.sum() * (len(x) > 10),
        lambda w, x: x * (len(x) == 1),
        lambda w, x: la.gemm2(x.T, x, alpha=1 / len(x)),
        lambda w, x: x * lm.eye(len(x), 3),
        lambda w, x: x[:, 0] * lm.arange(len(x)),
    ],
    "pass that as a Dask array": [
        lambda w, x: x[:, 0] * np.arange(len(x)),
        lambda w, x: lm.vmap(lm.multiply)(x, np.arange(len(x))),
        lambda w, x: np.full(len(x), 1 / len(x)) @ x,
    ],
    "for one entry, under vmap": [
        lambda w, x: lm.jacfwd(lambda w: x @ w)(w),
        lambda w, x: lm.jvp(lm.sin, (x,), (x,))[1],
        lambda w, x: softened(x),
        lambda w, x: lm.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] / 2), (0, x))[1],
        lambda w, x: lm.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, x.sum(0)), (0, w))[1],
    ],
    "no Python loop": [
        lambda w, x: sum(row @ w for row in x),
        lambda w, x: x if len(x) < 10 else -x,
    ],
}


@pytest.mark.parametrize(
    ("advice", "f"), [(advice, f) for advice, functions in UNSOUND.items() for f in functions]
)
@pytest.mark.parametrize("over_chunks", [map_chunks, sum_chunks])
def test_a_function_that_depends_on_the_chunks_is_refused(over_chunks, advice, f):
    message = f"would depend on the chunks.*{advice}"
    if over_chunks is map_chunks:
        message += "|use sum_chunks"
    with pytest.raises(ValueError, match=message):
        over_chunks(f, W, chunked())


@pytest.mark.parametrize("name", ["gp n=8", "mixture d=8 k=8", "kalman-step 4x2", "kabsch 3x3"])
def test_the_gradient_of_a_whole_model(name):
    program = BY_NAME[name]
    operands = program.inputs(11, "float64")
    f = lm.value_and_grad(program.loss(LAMINA), program.argnums)
    axes = zip(operands, program.batch_axes, strict=True)
    lazy = sum_chunks(f, *(x if axis is None else chunked(x) for x, axis in axes))
    (value, gradients), want = dask.compute(*lazy), f(*operands)
    for got, whole in zip((value, *gradients), (want[0], *want[1]), strict=True):
        assert_allclose(got, whole, rtol=1e-9)


def test_a_filter_whose_state_starts_shared():
    program = BY_NAME["kalman-filter 4x2"]
    mean, cov, ys, *model = program.inputs(11, "float64")

    @lm.value_and_grad
    def likelihood(model, mean, ys):
        return program.loss(LAMINA)(mean, cov[0], ys.transpose(1, 0, 2), *model)

    ys = ys.transpose(1, 0, 2)
    value, gradients = dask.compute(*sum_chunks(likelihood, model, chunked(mean), chunked(ys)))
    want = likelihood(model, mean, ys)
    for got, whole in zip((value, *gradients), (want[0], *want[1]), strict=True):
        assert_allclose(got, whole, rtol=1e-9)


def test_the_check_does_not_grow_with_the_batch():
    x = da.zeros((2**27, 3), chunks=(2**17, 3))
    assert sum_chunks(lambda x: np.ones(len(x)) @ x, x).shape == (3,)
    x = da.zeros((2**40, 3), chunks=(2**38, 3))
    assert sum_chunks(lm.grad(loss), W, x).shape == (3,)
