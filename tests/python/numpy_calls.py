"""Calls of every function that NumPy's protocols map, and the operands that they name."""

import numpy as np

SHAPES = {"a": (2, 3, 4), "b": (3, 4), "m": (3, 3), "n": (2, 3, 3), "u": (3,), "v": (4,), "s": ()}
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-310, 1e308]


def operands(dtype):
    """With "special", float64 that is mostly special values. `m` and `n` are then still regular."""
    rng, wanted = np.random.default_rng(17), np.dtype(float if dtype == "special" else dtype)

    def draw(name, shape):
        if dtype == "special" and name not in "mn":
            return np.asarray(rng.choice(SPECIAL, shape))
        real, imaginary = rng.uniform(-3, 3, (2, *shape))
        kinds = {"b": real > 0, "u": abs(2 * real), "i": 2 * real, "c": real + 1j * imaginary}
        x = kinds.get(wanted.kind, real)
        if name in "mn":
            x = (np.triu(x, 1) if wanted.kind == "b" else np.round(x)) + 9 * np.eye(3)
        return np.asarray(x).astype(wanted)

    return {name: draw(name, shape) for name, shape in SHAPES.items()}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


# These mean the same with `lm` for `np`, and so are also called eagerly.
SHARED = lines("""
    np.reshape(a, (4, -1))
    np.transpose(a), np.transpose(a, (1, -1, 0)), np.permute_dims(a, (2, 0, 1))
    np.matrix_transpose(a), np.linalg.matrix_transpose(a)
    np.swapaxes(a, 0, -1), np.swapaxes(a, 1, 1)
    np.moveaxis(a, 0, -1), np.moveaxis(a, (2, 0), (0, 1)), np.moveaxis(a, (), ())
    np.squeeze(a[:1, :, :1]), np.squeeze(a[:1, :, :1], -1), np.squeeze(a, ()), np.squeeze(s)
    np.expand_dims(b, -1), np.expand_dims(b, (0, -2))
    np.broadcast_to(v, (2, 3, 4)), np.broadcast_arrays(b, v, s)
    np.flip(a), np.flip(a, 1), np.flip(a, (0, -1)), np.flip(a[:, :0]), np.flip(s)
    np.roll(a, 5), np.roll(a, -1, 1), np.roll(a, (1, 6), (0, 2)), np.roll(a, 1, (1, 1, 2))
    np.roll(a, (1, 2), -1), np.roll(a[:, :0], 1, 1), np.roll(a, (2, 3)), np.roll(s, 1)
    np.tile(b, 2), np.tile(b, (2, 1, 3)), np.tile(s, (2, 2)), np.tile(a, (0, 1)), np.tile(b, ())
    np.repeat(a, 2), np.repeat(a, 3, 1), np.repeat(b, [2, 0, 1], 0), np.repeat(b, 0, -1)
    np.repeat(s, 2), np.repeat(b, [2], 1)
    np.unstack(a), np.unstack(b, axis=-1), np.unstack(u)
    np.diagonal(a, 1, 2, 1), np.linalg.diagonal(a, offset=-1)
    np.tril(a, -1), np.triu(b, 1), np.tril(u)
    np.meshgrid(u, v), np.meshgrid(u, v, u, indexing="ij"), np.meshgrid(u)
    np.concatenate([b, b[:1]]), np.concatenate([a, u], axis=None), np.concat([b, m], axis=-1)
    np.stack([b, b * b], -1)
    np.block([[m, b], [b.T, b.T @ b]]), np.block([u, s, v]), np.block([[[b]], [[b]]]), np.block(b)
    np.astype(b, np.complex128), np.astype(b, b.dtype, copy=False)
    np.zeros_like(b), np.ones_like(b, dtype=np.float32), np.full_like(b, 3)
    np.empty_like(b).shape
    np.result_type(b, 1.0) == np.float32, np.result_type(b, np.int16).itemsize
    np.where(b == 1, a, v), np.where(b, 0, v)
    np.take(a, [2, -1], 1), np.take(b, [[5, 14]], mode="wrap"), np.take(u, [-1, 7], mode="clip")
    np.take_along_axis(b, np.argsort(b, kind="stable"), -1)
    np.clip(a, v, 2), np.clip(b, None, v), np.clip(b, min=1)
    np.round(b), np.round(m / 7, 1), np.round(b, -1)
    np.searchsorted(np.sort(v), b), np.searchsorted(v, b, "right", np.argsort(v))
    np.isin(b, v), np.isin(b, [1, 2], invert=True)
    np.sum(a), np.sum(a, (0, -1), keepdims=True), np.sum(b, 0, np.complex128)
    np.prod(b), np.prod(a, axis=1)
    np.mean(a), np.mean(a, -1, keepdims=True)
    np.max(a), np.max(a, axis=(0, 2)), np.min(a, 1, keepdims=True)
    np.all(a, -1), np.any(b), np.count_nonzero(a, axis=1)
    np.argmax(a), np.argmin(a, 1, keepdims=True)
    np.var(a, 1), np.std(a, axis=-1, ddof=1), np.var(a, correction=1)
    np.cumsum(a), np.cumsum(a, 1), np.cumprod(b, axis=0)
    np.cumulative_sum(b, axis=1, include_initial=True), np.cumulative_prod(v)
    np.diff(a), np.diff(a, 2, 1), np.diff(v, prepend=u, append=s)
    np.sort(a), np.sort(b, None), np.argsort(a, 1, kind="stable")
    np.dot(a, v), np.dot(m, b), np.dot(s, b), np.outer(b, u), np.tensordot(a, b)
    np.kron(b, m), np.kron(a, u), np.kron(s, b), np.kron(b[:0], m)
    np.einsum("ijk,jk->ki", a, b), np.einsum(m, [0, 0]), np.einsum("ij,j", b, v, dtype=complex)
    np.arcsin(m / 20), np.arccos(m / 20), np.arctan(m), np.arctan2(m, m.T)
    np.arcsinh(m), np.arccosh(m * m + 1), np.arctanh(m / 20)
    np.matmul(m, a), np.matvec(a, v), np.vecdot(a, v), np.vecdot(b, b, axis=0)
    np.linalg.matmul(m, b), np.linalg.vecdot(a, b, axis=-2), np.linalg.tensordot(m, b, axes=1)
    np.linalg.outer(u, v)
    np.linalg.cross(n, u), np.linalg.cross(a, b[:, :1], axis=-2)
    np.linalg.trace(a), np.linalg.trace(a, offset=2), np.linalg.trace(m, dtype=np.complex128)
    [np.linalg.matrix_power(n, k) for k in (0, 1, 2, 3)]
    np.linalg.matrix_power(n, -3), np.linalg.inv(n)
    np.linalg.matrix_rank(n), np.linalg.matrix_rank(np.concatenate([m[:2], m[:2]]))
    np.linalg.matrix_rank(n, 9.1), np.linalg.matrix_rank(n, rtol=[0.7, 0.1])
    np.linalg.solve(n, m), np.linalg.solve(m, m[0]), np.linalg.det(n), np.linalg.slogdet(n)
    np.linalg.cholesky(n @ n.mT * 1.0), np.linalg.cholesky(m * 1.0 @ m.T, upper=True)
    np.linalg.eigvalsh(n, "U"), np.linalg.eigh(n).eigenvalues, abs(np.linalg.eigh(m * [1, 2, 3])[1])
    [abs(x) for x in np.linalg.qr(n[..., :2])], abs(np.linalg.qr(m, mode="r"))
    np.linalg.svd(n, compute_uv=False), np.linalg.svdvals(n), np.linalg.svd(n[:, :2]).Vh.shape
    np.linalg.pinv(n[:, :2]), np.linalg.pinv(m, 0.7), np.linalg.pinv(m, rtol=None)
    np.linalg.lstsq(m[:, :2], m[:, 2]), np.linalg.lstsq(m[:2], m[:2], rcond=-1)
    np.linalg.norm(m), np.linalg.norm(n, 1, -1), np.linalg.norm(n, "nuc", (1, 2), True)
    np.linalg.vector_norm(n, axis=-1, ord=3), np.linalg.matrix_norm(n, ord=np.inf)
""")

# These have no function of that name in Lamina, or none with these arguments.
ONLY_TRACED = lines("""
    np.shape(a), np.ndim(a), np.size(a), np.size(a, -1), np.iscomplexobj(a), np.isrealobj(a)
    np.ravel(a), np.ravel(a, "F"), np.reshape(a, (6, 4), order="F")
    np.atleast_1d(s), np.atleast_2d(s, u, b), np.atleast_3d(s, u, b, a)
    np.flipud(a), np.fliplr(a), np.rot90(b), np.rot90(a, -1, (2, 0)), np.rot90(b, 4)
    np.diag(u), np.diag(u, -2), np.diag(b, 1), np.diagflat(b[:2, :2], 1)
    np.hstack([u, s, v]), np.hstack([m, b]), np.vstack([v, b]), np.dstack([b, b])
    np.column_stack([u, b]), np.concatenate([u, v], dtype=np.complex128)
    np.append(b, v), np.append(b, m, 1), np.delete(b, 1, 0), np.delete(b, slice(1, None, 3))
    np.split(a, 2, -1), np.split(v, [1, 3, 9]), np.array_split(v, 3), np.hsplit(b, 2)
    np.vsplit(b, [1])
    np.pad(b, 1), np.pad(b, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4)))
    [np.pad(b, (2, 5), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
    np.array([[s, s], [u[0], s]], like=s), np.array(u, ndmin=3, like=s), np.array([1, 2], like=s)
    np.asarray([u, u], like=s), np.asanyarray(u, complex, like=s), np.copy(b)
    np.real(b), np.imag(b), np.angle(b), np.angle(b, deg=True)
    np.zeros((2, 3), like=s), np.ones(2, int, like=s), np.full((2, 3), u, like=s)
    np.empty(2, like=s).shape, np.zeros_like(b, shape=2), np.ones_like(b, shape=(1, 2))
    np.eye(2, 3, 1, like=s), np.identity(2, like=s), np.arange(1, 7, 2, like=s)
    np.linspace(m[0, 0] / 2, m[1, 0], 5), np.linspace(m[0], m[1] / 2, 3, False, True, axis=1)
    changed(b, np.copyto, v), changed(b, np.copyto, s, where=b == 1)
    changed(b, np.fill_diagonal, s), changed(b.T, np.fill_diagonal, u[:2])
    changed(v, np.add.at, [0, 2, 0], u), changed(v, np.maximum.at, [1, 1], s)
    np.select([b == 1, b != 0], [a, v], s)
    np.around(m / 7, 2), np.fix(b), np.isposinf(b), np.isneginf(b)
    np.isclose(a, b), np.isclose(b, v, 0.5, 1, True), np.allclose(b, b), np.allclose(b, v, atol=9)
    np.array_equal(b, b), np.array_equal(b, b, equal_nan=True), np.array_equal(b, v)
    np.nan_to_num(b), np.nan_to_num(b, nan=1, posinf=2, neginf=-3)
    np.sinc(m / 7), np.sinc(m / 1e4)
    np.polyval(u, b), np.polyval([2, 0, 1], m), np.vander(u), np.vander(v, 2, True)
    np.interp(b, [-1, 0, 2], m[0]), np.interp(b, [-1, 0, 2], m[0], left=7, right=s)
    np.sum(a, where=b != 0, initial=1), np.prod(b, 0, where=b != 0)
    np.mean(b, 1, where=[1, 0, 1, 1] > np.zeros(4))
    np.amax(b, 1, initial=1), np.amin(b, where=b != 0, initial=1), np.max(b[:0], 0, initial=1)
    np.ptp(a, 1)
    np.nansum(a, 1), np.nanmean(a, 1), np.nanmax(a, 0), np.nanmin(a, 0, keepdims=True)
    np.average(b), np.average(m, 1, [1, 2, 3]), np.average(m, weights=m)
    np.median(a), np.median(a, 1, keepdims=True), np.median(a, -1)
    np.cov(m), np.cov(m[:, :2], rowvar=False, bias=True), np.cov(m[0], m[1]), np.cov(m[0], ddof=0)
    np.trapezoid(n), np.trapezoid(n, m[0], axis=1), np.trapezoid(m, dx=0.5)
    np.polyfit(m[0], m[1], 1), np.polyfit(m[0], m, 1, w=[1, 2, 3])
    np.convolve(u, v), np.convolve(b.ravel(), v, "same"), np.convolve(u, b.ravel(), "valid")
    np.gradient(n), np.gradient(m, 0.5, axis=1), np.gradient(m, 2, 0.25)
    np.unwrap(m), np.unwrap(n, 1.5, 1, period=2.5)
    np.diag_indices_from(m), np.tril_indices_from(b, -1), b[np.triu_indices_from(b, 1)]
    np.vdot(m, m), np.inner(a, b), np.inner(s, b)
    np.cross(n, u), np.cross(b, m[:, :1], axis=0), np.cross(b, u, axisa=0, axisc=0)
    np.trace(a), np.trace(a, 1, 2, 1)
    np.linalg.multi_dot([m, m, m]), np.linalg.multi_dot([m[0], m, m[1]])
    np.linalg.multi_dot([m, m])
    np.linalg.matrix_rank(u), np.linalg.matrix_rank(m, hermitian=True)
    np.linalg.cond(n), np.linalg.cond(n, -2), np.linalg.cond(m, 1), np.linalg.cond(m * 0, "fro")
    np.vecmat(u, a)
    np.add.reduce(a), np.multiply.reduce(b, 1), np.maximum.reduce(a, (0, 1), keepdims=True)
    np.minimum.reduce(b, None), np.logical_and.reduce(b), np.logical_or.reduce(a, -1)
    np.logaddexp.reduce(n), np.logaddexp.accumulate(n, 1)
    np.add.accumulate(a), np.multiply.accumulate(b, 1)
    np.maximum.accumulate(a.ravel()), np.minimum.accumulate(a, -1), np.logical_or.accumulate(b == 1)
    np.add.outer(b, u), np.less.outer(u, v), np.multiply.outer(s, u)
    np.add(b, v, dtype=complex), np.multiply(b, 2, dtype=np.float64)
    changed(b, lambda y: np.multiply(v, b, out=y))
    changed(b, lambda y: np.sum(a, 0, b.dtype, out=y))
    changed(m * 1.0, lambda y: np.divide(1.0, m * 1.0, out=y, where=m != 0))
    a.T, a.mT, a.transpose(1, 0, 2), a.reshape(-1, 2), a.ravel(), a.flatten("F"), a.swapaxes(0, 1)
    a[:1].squeeze(0), a.diagonal(), a.trace(), a.dot(v), a.take([1], 2), a.repeat(2, 0), a.copy()
    a.sum(0), a.prod(1), a.mean(axis=-1, keepdims=True), a.cumsum(1), a.cumprod(0), a.all()
    a.any(1)
    a.max(0), a.min(), a.argmax(1), a.argmin(), a.var(), a.std(0, ddof=1), a.argsort(kind="stable")
    a.clip(0, 1), a.clip(max=1), a.round(), a.conj(), a.real, a.imag, np.sort(v).searchsorted(u)
    a.size, a.ndim, a.itemsize, a.nbytes, len(a), changed(b, lambda y: y.sort(0))
    changed(b, lambda y: y.fill(s))
    a + v, 1 + a, a * v, a / v, 1 / a, +(a * 1), abs(a), m @ b, a < v, a >= v, a == v, a != 1
    a - v, 9 - a, -a
    a // v, 7 // a, a % v, 7 % a, divmod(a, v), divmod(7, a)
    a**2, 2 ** abs(a), abs(a) ** abs(v)
    a & v, 5 & a, a | v, 5 | a, a ^ v, 5 ^ a, ~a
    a << abs(v), 1 << abs(a), a >> abs(v), 99 >> abs(a)
""")


def changed(x, change, *args, **options):
    """A copy of x, after a call that changes it in place."""
    copy = x.copy()
    change(copy, *args, **options)
    return copy
