"""Each row of the back end's table gives what its operator does in eager PyTorch."""

import math
from operator import attrgetter

import pytest

from torch_backend import ROWS, Runs, covariances, draw, on, strides_of, taking_everything, torch

from torch.fx.experimental.proxy_tensor import make_fx  # isort: skip

from lamina.torch import _joint, _splitting  # isort: skip

inf, nan = math.inf, math.nan
SPECIAL = torch.tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -3, 0.3, 40, inf, -inf, nan])
COLUMN = SPECIAL[:, None]
INTS = torch.tensor([-7, -2, -1, 0, 1, 2, 3, 2**24 + 1, 5, 6, 7, 8, 9, 10])
FLAGS = INTS % 3 == 0
X, Y = draw(5, 3, 4), draw(5, 4, 2, seed=1)
TIED = torch.tensor([[1.0, 3, 3, 1], [2, nan, 5, nan], [inf, -inf, 0, inf]])
SQUARE, B = draw(5, 3, 3, seed=2), draw(5, 3, 2, seed=3)
# Its triangles differ, and each is that of a positive definite matrix.
LOPSIDED = covariances(5, 3).tril() + 0.5 * covariances(5, 3).triu(1)
PICKS = torch.tensor([2, 0, -1, 2])
WITHIN = draw(5, 3, 2, seed=4).mul(100).long() % 4
WIDE = draw(3, 60, 2)

Z = torch.complex(X, X.flip(0))

UNARY = [(SPECIAL,), (SPECIAL.double(),), (INTS[:7],)]
TENSORS = [
    (COLUMN, SPECIAL),
    (INTS[:, None], SPECIAL),
    (SPECIAL, torch.tensor(0.3, dtype=torch.float64)),
    (SPECIAL.double(), SPECIAL.flip(0)),
    (INTS.int(), torch.tensor(3)),
    (FLAGS, INTS),
]
NUMBERS = [(SPECIAL, 0.3), (SPECIAL, -2), (INTS, 3), (INTS, 2.0**24), (FLAGS, 2), (INTS.int(), -3)]
BITS = [(FLAGS, FLAGS.flip(0)), (INTS.int(), INTS.flip(0)), (FLAGS, INTS)]
REDUCED = [(TIED, [1]), (X, [0, -1], True), (X, [])]
POSITIONS = [(TIED, 1), (TIED, 0, True), (INTS % 3, -1)]

# By overload: its calls, each of which is its arguments, and then a dict if it has keywords.
CASES = {
    name: calls
    for names, calls in {
        """abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc exp exp2 expm1 floor
        lgamma log log10 log1p log2 neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan
        tanh trunc isnan isinf signbit logical_not""": UNARY,
        """add.Tensor mul.Tensor div.Tensor atan2 maximum minimum copysign.Tensor clamp_min.Tensor
        clamp_max.Tensor logical_and logical_or logical_xor eq.Tensor ne.Tensor lt.Tensor le.Tensor
        gt.Tensor ge.Tensor""": TENSORS,
        "hypot remainder.Tensor fmod.Tensor pow.Tensor_Tensor": [TENSORS[0], *TENSORS[2:4]],
        "sub.Tensor": [*TENSORS[:-1], (SPECIAL, INTS, {"alpha": 2}), (INTS, 0.5)],
        """add.Scalar mul.Scalar div.Scalar copysign.Scalar remainder.Scalar fmod.Scalar clamp_min
        clamp_max eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar""": NUMBERS,
        "sub.Scalar": [*NUMBERS[:4], (SPECIAL, 2, 3)],
        "pow.Tensor_Scalar": [
            *((SPECIAL, p) for p in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7)),
            (INTS[:7], 3),
            (INTS[:7], 0.5),
        ],
        "pow.Scalar": [(2, SPECIAL), (0.5, INTS)],
        "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor": BITS,
        "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar": [(INTS, 6), (FLAGS, True)],
        "bitwise_not": [(FLAGS,), (INTS,)],
        "sgn": [*UNARY, (Z,), (Z * 0,)],
        "_conj _conj_physical view_as_real": [(Z,), (Z.mT.cfloat(),)],
        "_neg_view": [(X,)],
        "view_as_complex": [(Y,)],
        "view.dtype": [(Z, torch.float64), (X.float(), torch.complex64)],
        "complex polar": [(X, X[0] * 2)],
        "where.self": [(FLAGS, COLUMN, INTS), (FLAGS, SPECIAL, torch.tensor(1.0).double())],
        "prims.convert_element_type": [
            (SPECIAL, torch.bool),
            (SPECIAL[:-3], torch.int32),
            (INTS, torch.float32),
        ],
        "sum prod": [(X,), (FLAGS,), (INTS[:3].int(),), (X.float(), {"dtype": torch.float64})],
        "mean": [(X,), (INTS, {"dtype": torch.float32})],
        "max min any": [(X,), (TIED,), (FLAGS,), (INTS,)],
        "sum.dim_IntList mean.dim amax amin any.dims": REDUCED,
        "prod.dim_int any.dim max.dim min.dim argmax argmin": POSITIONS,
        "cumsum cumprod": [(X, 1), (TIED, -1), (FLAGS, 0), (INTS[:3].int(), 0)],
        "var.correction": [(X, [1]), (X, None, {"correction": 0, "keepdim": True})],
        "sort": [(X,), (X, 0)],
        "sort.stable": [(TIED, {"stable": True})],
        "full": [([2, 3], 2.5), ([2], 7, {"dtype": torch.int32}), ([2], True)],
        "scalar_tensor": [(0.1,), (-inf, {"dtype": torch.float64})],
        "prims.iota": [(4, {"start": 7, "step": -2, "requires_grad": False, "dtype": torch.int32})],
        "alias clone": [(X,), (X.mT,)],
        "copy": [(X.mT, INTS[:3])],
        "view reshape _unsafe_view": [(X, [-1, 2, 2])],
        "permute": [(X, [2, 0, -2])],
        "expand": [(X[:, :1], [2, -1, 3, 4])],
        "unsqueeze": [(X, -2)],
        "squeeze.dim": [(X[:1], 0), (X, 0)],
        "squeeze.dims": [(X[:1, :1], [0, 1, 2])],
        "select.int": [(X, -2, -1)],
        "slice.Tensor": [(X, 2, 1, 2**63 - 1, 2), (X, 0, -3), (X, 1, None, -1)],
        "diagonal": [(X,), (X, -1, 2, 1)],
        "unbind.int": [(X, -1)],
        "split_with_sizes": [(X, [1, 3], 2)],
        "split.Tensor": [(X, 2)],
        "prims.rev": [(X, [0, 2])],
        "repeat": [(X, [2, 1, 2, 1])],
        "cat": [([X, SQUARE.float()], -1), ([INTS, SPECIAL],)],
        "constant_pad_nd": [(X, [1, 2]), (X, [-1, 1, 2, -2], 1.5)],
        "select_scatter": [(X, X[:, 0] * 2, 1, -1)],
        "slice_scatter": [(X, B, 2, 1, None, 2)],
        "diagonal_scatter": [
            (X, X.diagonal(*how) * 2, *how)
            for how in [(0, 1, 2), (1, 1, 2), (2, 1, 2), (-1, 1, 2), (1, 2, 0), (-2, 2, 0)]
        ],
        "index.Tensor": [(X, [None, PICKS]), (X, [PICKS, None, PICKS[:, None]]), (WIDE, [PICKS])],
        "index_put": [
            (X, [None, PICKS[:2]], X[:, :2] * 2),
            (X, [PICKS, None, PICKS], X[0, :, 0], True),
            (WIDE, [PICKS], WIDE[0], True),
            (WIDE, [PICKS[:2]], WIDE[1:] * 2),
        ],
        "gather": [(X, 2, WITHIN), (X, 0, WITHIN[:2, :2])],
        "scatter.src scatter_add": [(X, -1, WITHIN, B)],
        "mm": [(X[0], Y[0]), (INTS.view(7, 2), INTS.view(2, 7))],
        "bmm": [(X, Y)],
        "addmm": [(B[0, 0], X[0], Y[0], {"alpha": 2, "beta": -1})],
        "baddbmm": [(B, X, Y), (B * nan, X, Y, {"beta": 0})],
        "linalg_cholesky_ex": [(LOPSIDED,), (LOPSIDED, {"upper": True})],
        "cholesky_solve": [(B, LOPSIDED), (B[0], LOPSIDED, True)],
        "cholesky_inverse": [(LOPSIDED,), (LOPSIDED, True)],
        "linalg_solve_triangular": [
            (SQUARE, B, {"upper": True}),
            (SQUARE[0], B.mT, {"upper": False, "left": False, "unitriangular": True}),
        ],
        "_linalg_solve_ex": [
            (SQUARE, B),
            (SQUARE, B[..., 0]),
            (SQUARE, B[0, :, 0]),
            (SQUARE[:3], SQUARE[4]),
            (SQUARE[0], B),
            (SQUARE, B.mT, {"left": False}),
        ],
        "linalg_inv_ex": [(SQUARE,)],
        "_linalg_det _linalg_slogdet": [(SQUARE,), (SQUARE.tril(-1),)],
        "_linalg_eigh": [(LOPSIDED,), (LOPSIDED, "U"), (LOPSIDED, "U", False)],
        "_linalg_svd": [(X,), (SQUARE, True), (X, False, False)],
        "linalg_qr": [(X,), (B,), (X, "complete"), (B, "r")],
    }.items()
    for name in (n if n.startswith("prims.") else f"aten.{n}" for n in names.split())
}
CASES = {name + ".default" * (name.count(".") == 1): calls for name, calls in CASES.items()}
MAKERS = {"aten.full.default", "aten.scalar_tensor.default", "prims.iota.default"}
UNDEFINED = {"aten.empty.memory_format", "aten.new_empty_strided.default"}

# What is compared of each operator's results, where that is not all of them.
COMPARED = {
    "_linalg_solve_ex": lambda x, lu, pivots, info: (x, info),
    "_linalg_det": lambda det, lu, pivots: (det,),
    "_linalg_slogdet": lambda sign, log, lu, pivots: (sign, log),
    **dict.fromkeys(
        ["_linalg_eigh", "_linalg_svd", "linalg_qr"],
        lambda *results: [x.abs() for x in results if x.numel()],
    ),
}


# With complex tensors, these have phases, or convert to a real dtype, or are not in Lamina.
STAY_IF_COMPLEX = """_linalg_eigh _linalg_svd linalg_qr any convert_element_type logical_and
logical_not logical_or logical_xor sigmoid"""


def test_each_row_has_a_case():
    assert set(CASES) | UNDEFINED == set(ROWS)


def run_both_ways(f, *tensors):
    """Dynamo and its decompositions are left out, so that the graph has just f's operators."""
    module = make_fx(f, tracing_mode="fake")(*tensors)
    module.graph.eliminate_dead_code()
    with taking_everything():
        _joint.prepare(module.graph)
        _splitting.replace_parts(module.graph, _splitting.divide(module.graph))
    module.recompile()
    with Runs() as runs:
        got, want = module(*tensors), f(*tensors)
    torch.testing.assert_close(got, want, equal_nan=True)
    assert [*map(strides_of, got)] == [*map(strides_of, want)]
    assert all(y.data_ptr() != x.data_ptr() for y in got for x in tensors if runs.calls)
    return runs


def call_of(name, call, device="cpu"):
    """The call as a function of a tensor that is True, and then of its own tensors."""
    kwargs = call[-1] if isinstance(call[-1], dict) else {}
    leaves, tree = torch.utils._pytree.tree_flatten(call[: len(call) - bool(kwargs)])
    kwargs = kwargs | {"device": device} if name in MAKERS else kwargs
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def f(true, *tensors):
        given = dict(zip(places, tensors, strict=True))
        args = tree.unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)])
        results = attrgetter(name)(torch.ops)(*args, **kwargs)
        results = results if isinstance(results, tuple | list) else [results]
        results = COMPARED.get(name.split(".")[1], lambda *all: all)(*results)
        is_free = ROWS[name].role.name == "SPREAD"  # so it is taken only with what reads it
        return [torch.where(true, x, x) if is_free else x for x in results]

    return f, *on(device, torch.tensor(True), *(leaves[i].clone() for i in places))


@pytest.mark.parametrize("name", CASES)
def test_a_row(device, name):
    for call in CASES[name]:
        if device != "cpu" and name == "aten.mm.default" and not call[0].is_floating_point():
            continue  # PyTorch lacks it
        runs = run_both_ways(*call_of(name, call, device))
        assert not runs.fallbacks
        assert name in runs.operators or (name == "aten.reshape.default" and runs.took("view"))


def complex_twin(x):
    """Finite, and off the axes, since PyTorch's own kernels differ there. A matrix that would be
    read as Hermitian keeps a real diagonal."""
    if not (isinstance(x, torch.Tensor) and x.is_floating_point()):
        return x
    imag = 0.2 * draw(*x.shape, seed=5, dtype=x.dtype)
    imag = imag - imag.mT if x is LOPSIDED else imag
    return torch.complex(x.nan_to_num(0.7, 2, -2).clamp(max=5), imag)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("name", CASES)
def test_a_row_with_complex_tensors(device, name):
    for call in CASES[name][: 1 if name in ("aten.sum.default", "aten.prod.default") else None]:
        twin = torch.utils._pytree.tree_map(complex_twin, call)
        f, *args = call_of(name, twin, device)
        if not any(x.is_complex() for x in args):
            continue
        try:
            f(*args)
        except (RuntimeError, TypeError):
            continue  # PyTorch takes none
        runs = run_both_ways(f, *args)
        assert not runs.fallbacks
        if name.split(".")[1] not in [*STAY_IF_COMPLEX.split(), "reshape", "view"]:
            assert name in runs.operators


def test_empty_tensors_can_be_filled():
    def f(x):
        rows = torch.ops.aten.empty.memory_format([4], dtype=x.dtype)
        columns = x.new_empty_strided(x.shape, (1, 5, 15))
        return [torch.ops.aten.copy(rows, x[0, 0]), torch.ops.aten.copy(columns, x)]

    assert run_both_ways(f, X).operators >= UNDEFINED


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("aten.remainder.Tensor", (INTS, INTS * 0 + 2)),
        ("aten.pow.Tensor_Tensor", (INTS, INTS % 3 - 1)),
        ("aten.sort.default", (TIED, -1, True)),
        ("aten.scatter.src", (X, -1, WITHIN[:2], B)),
        ("aten.index_put.default", (WIDE, [None, PICKS], WIDE[0, 0], True)),
        ("aten.exp.default", (X.half(),)),
        ("aten.view.dtype", (X, torch.int64)),
        ("aten.linalg_qr.default", (Z,)),
        ("prims.convert_element_type.default", (X.to(torch.float8_e4m3fn), torch.float32)),
        ("aten.exp.default", (X[:0],)),
        ("aten.add.Tensor", (INTS.int(), 2**40)),
        ("aten.linalg_qr.default", (B, "complete")),
    ],
)
def test_what_would_differ_stays_with_pytorch(name, call):
    assert name not in run_both_ways(*call_of(name, call)).operators
