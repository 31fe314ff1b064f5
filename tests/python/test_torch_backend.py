"""torch.compile(backend="lamina") gives PyTorch's results, gradients and errors."""

import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

from torch_backend import Runs, assert_agrees, compiled, covariances, draw, on, torch

from torch.fx.experimental.proxy_tensor import make_fx  # isort: skip

import lamina.torch  # isort: skip
from lamina.torch import _splitting  # isort: skip
from bench.programs.torch_packages import CALLS, Draws  # isort: skip

la = torch.linalg
BATCH = 600
KEEPS_CHECKS = torch.__version__ >= "2.16"  # the compiler of 2.11 drops them, with any back end


def trained(*tensors, device="cpu"):
    return [x.requires_grad_() for x in on(device, *tensors)]


def whitened(a, x):
    return la.solve_triangular(la.cholesky(a), x[..., None], upper=False)[..., 0]


def test_the_entry_point_is_the_registered_back_end():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    entry = project["entry-points"]["torch_dynamo_backends"]["lamina"]
    assert pkgutil.resolve_name(entry) is lamina.torch.backend
    assert "lamina" in torch.compiler.list_backends()


def test_inductor_compiles_the_rest_for_every_batch_size(device):
    def f(a, x):
        y = torch.fft.rfft(whitened(a, x)).real
        return la.solve(a[:, :2, :2], y), la.cholesky(a)

    fast = compiled(f, options=None, dynamic=None)
    for batch in BATCH, 700, 801:
        args = trained(covariances(batch, 3), draw(batch, 3), device=device)
        for x in args:
            torch._dynamo.mark_dynamic(x, 0)
        with torch.compiler.set_stance("default" if batch == BATCH else "fail_on_recompile"):
            runs = assert_agrees(fast, f, *args)
        assert runs.calls >= 4
        assert not runs.fallbacks
    if KEEPS_CHECKS:
        with pytest.raises(la.LinAlgError, match="not positive-definite"):
            fast(*trained(-covariances(BATCH, 3), draw(BATCH, 3), device=device))


@pytest.mark.gpu
def test_parts_run_between_cuda_graphs():
    def f(a, x):
        return torch.fft.rfft(whitened(a, x.sin())).real.tanh()

    fast = compiled(f, options=None, mode="reduce-overhead")
    for seed in range(5):  # to warm up, to capture, and to replay
        args = trained(covariances(BATCH, 3, seed=seed), draw(BATCH, 3, seed=seed), device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        assert assert_agrees(fast, f, *args).calls >= 2


@pytest.mark.gpu
def test_a_part_that_cannot_fail_is_within_a_cuda_graph():
    def f(a):
        return (a @ a.mT).tanh() @ a

    fast = compiled(f, options=None, mode="reduce-overhead")
    calls = []
    for seed in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        calls.append(assert_agrees(fast, f, draw(50_000, 3, 3, seed=seed).cuda()).calls)
    assert (calls[0], calls[-1]) == (1, 0)


@pytest.mark.gpu
def test_a_part_runs_on_the_current_stream():
    fast, args = compiled(whitened), on("cuda", covariances(BATCH, 3), draw(BATCH, 3))
    want, late = fast(*args), torch.zeros_like(args[1])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        torch.testing.assert_close(fast(args[0], late.copy_(args[1])), want)


def test_a_model_with_nothing_for_lamina_is_left_alone():
    model = torch.nn.Sequential(torch.nn.Linear(12, 64), torch.nn.Tanh(), torch.nn.Linear(64, 3))

    def f(x, y):
        return model(torch.cat([x, y], -1))

    x, y = trained(draw(4096, 4, dtype=torch.float32), draw(4096, 8, dtype=torch.float32))
    assert assert_agrees(compiled(f), f, x, y).calls == 0


@pytest.mark.parametrize(
    ("f", "batch", "is_taken"),
    [
        (lambda a: torch.bmm(a, a), 5000, False),
        (lambda a: torch.bmm(a, a), 50_000, True),
        (lambda a: la.cholesky_ex(a)[0], 5000, False),
        (lambda a: la.solve_triangular(la.cholesky_ex(a)[0], a, upper=False), 50, True),
        (lambda a: la.inv_ex(a)[0], 50, True),
        (lambda a: torch.cat([a.sin(), a.narrow(1, 0, 1)], 1), 500_000, False),
        (lambda a: torch.cat([x.sin() for x in a.flatten(1).split(1, 1)], 1), 500_000, True),
    ],
)
def test_a_gpu_has_costs_of_its_own(f, batch, is_taken):
    with torch._subclasses.FakeTensorMode():
        graph = make_fx(f)(torch.empty(batch, 3, 3, device="cuda")).graph
    assert bool(_splitting.divide(graph).parts) == is_taken


def test_sizes_may_be_symbols():
    def f(a, x):
        y = (a @ x).flatten(0, 1)
        return la.solve(a, y.view(x.shape)) / y.shape[0], y.new_ones(len(y), 3) @ a[0, 0]

    fast = compiled(f, dynamic=True)
    for batch, n in ((7, 100), 3), ((9, 90), 3), ((4, 200), 3):
        runs = assert_agrees(fast, f, *trained(covariances(*batch, n), draw(*batch, n, 2)))
        assert runs.took("_linalg_solve_ex")
        assert not runs.fallbacks


@pytest.mark.parametrize(
    "f",
    [
        lambda a, i: la.cholesky(a) * 2,
        lambda a, i: la.inv(a) * 2,
        lambda a, i: la.solve(a, a) * 2,
        lambda a, i: la.inv_ex(a + 9 * torch.eye(3))[0][:, i],
        lambda a, i: (a @ a @ a).gather(2, -i.expand(BATCH, 3, 2)),
    ],
)
def test_errors_are_pytorchs(f):
    a, indices = covariances(BATCH, 3), torch.tensor([1, 3])
    a[17] = 0
    with pytest.raises((RuntimeError, IndexError)) as eager:
        f(a, indices)
    if eager.type is la.LinAlgError and not KEEPS_CHECKS:
        pytest.skip("torch.compile drops the check")
    with Runs() as runs, pytest.raises(eager.type, match=re.escape(str(eager.value))):
        compiled(f)(a, indices)
    assert runs.fallbacks == 1


def test_a_failure_that_does_not_raise_gives_what_pytorch_does(device):
    def f(a):
        return *la.cholesky_ex(a), *la.inv_ex(a), la.solve_triangular(a, a + 1, upper=True)

    a = covariances(BATCH, 3).to(device)
    fast = compiled(f)
    assert assert_agrees(fast, f, a).fallbacks == 0
    a[5, 2], a[5, :, 2], a[9, 1, 1] = 0, 0, -1
    assert assert_agrees(fast, f, a).fallbacks
    assert fast(a)[1].nonzero().tolist() == [[5], [9]]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradients_that_reuse_lu_factors(device, is_transposed):
    def f(a, b):
        return la.det(a), la.slogdet(a)[1], la.solve(a, b), la.solve(a, b[..., None, :], left=False)

    a = draw(BATCH, 3, 3) + 4 * torch.eye(3)
    args = trained(a.mT if is_transposed else a, draw(BATCH, 3), device=device)
    runs = assert_agrees(compiled(f), f, *args)
    assert runs.took("_linalg_det")
    assert runs.took("_linalg_slogdet")
    assert not runs.fallbacks


def test_two_gradients_of_one_determinant():
    def f(a):
        det, pull_back = torch.func.vjp(la.det, a)
        with torch.no_grad():
            return pull_back(det)[0], pull_back(det.cos())[0]

    assert assert_agrees(compiled(f), f, draw(BATCH, 3, 3)).took("_linalg_det")


@pytest.mark.parametrize("is_transposed", [False, True])
def test_complex_determinants_and_solves(device, is_transposed):
    def f(a):
        solves = la.solve(a, a.mT) * la.solve(a, a.mH, left=False)
        return la.det(a) + solves[:, 0, 1], *la.slogdet(a + 1j)

    a = covariances(BATCH, 3) + 1j * draw(BATCH, 3, 3, seed=1)
    runs = assert_agrees(compiled(f), f, *trained(a.mT if is_transposed else a, device=device))
    assert runs.took("_linalg_det")
    assert runs.took("_linalg_solve_ex")
    assert not runs.fallbacks


def test_a_complex_equaliser_is_one_part_and_so_is_its_gradient(device):
    def f(h, y, turn):
        h = h * torch.exp(1j * turn)
        x = torch.cholesky_solve(h.mH @ y, la.cholesky(h.mH @ h + 0.1 * torch.eye(2).to(h)))
        return x.abs() + x.imag * x.angle(), (x + y[:, :2]).conj()

    h, y = (torch.view_as_complex(draw(BATCH, 3, n, 2, seed=n)) for n in (2, 1))
    runs = assert_agrees(compiled(f), f, *trained(h, y, draw(BATCH, 1, 1), device=device))
    assert (runs.calls, runs.fallbacks) == (2, 0)


def test_the_phases_of_complex_vectors_stay_pytorchs():
    def f(a):
        vectors = la.eigh(a).eigenvectors
        return vectors * vectors, la.eigvalsh(2 * a)

    a = torch.view_as_complex(draw(BATCH, 3, 3, 2))
    assert_agrees(compiled(f), f, a @ a.mH)


def test_the_gradient_of_a_determinant_at_and_near_singular_matrices():
    fast, a = compiled(lambda a: la.det(a)), draw(BATCH, 3, 3)
    a[:, 2] = a[:, 0] + a[:, 1] + 1e-13 * draw(BATCH, 3, seed=1)
    assert assert_agrees(fast, la.det, *trained(a.clone())).fallbacks == 0
    a[4, 1] = 0
    assert assert_agrees(fast, la.det, *trained(a)).fallbacks == 1


def nearest_rotation(a):
    u, _, vh = la.svd(a)
    flip = torch.cat([torch.ones_like(u[:, 0, :2]), (la.det(u) * la.det(vh))[:, None]], 1)
    return u * flip[:, None] @ vh


def root(a):
    w, v = la.eigh(a)
    return v @ torch.diag_embed(w.sqrt()) @ v.mT


def projector(a):
    q = la.qr(a[..., :2]).Q
    return q @ q.mT


@pytest.mark.parametrize(
    ("f", "operator", "is_taken"),
    [
        (nearest_rotation, "_linalg_svd", True),
        (root, "_linalg_eigh", True),
        (projector, "linalg_qr", True),
        (lambda a: (v := la.eigh(a)[1]) * v[..., :1, :].sign(), "_linalg_eigh", True),
        (lambda a: la.eigvalsh(a), "_linalg_eigh", True),
        (lambda a: la.eigh(a)[1][..., 0] * 2, "_linalg_eigh", False),
        (lambda a: la.eigh(a)[1].sum(-1).square(), "_linalg_eigh", False),
        (lambda a: (v := la.eigh(a)[1]) * v.flip(0), "_linalg_eigh", False),
        (lambda a: la.det(la.svd(a).U), "_linalg_svd", False),
        (lambda a: la.svd(a).U @ la.svd(a + 1).Vh, "_linalg_svd", False),
        (lambda a: la.qr(a).R.diagonal(0, 1, 2).relu(), "linalg_qr", False),
    ],
)
def test_vectors_are_taken_only_if_their_signs_cancel(device, f, operator, is_taken):
    runs = assert_agrees(compiled(f), f, *trained(covariances(BATCH, 3), device=device))
    assert runs.took(operator) == is_taken


def test_views_share_memory_and_changes_in_place_keep_their_order():
    def f(a, shift):
        factor = la.cholesky(a + shift)
        shift.mul_(2)
        return factor, factor.mT[:, 1]

    a, ours, theirs = covariances(BATCH, 3).requires_grad_(), torch.eye(3), torch.eye(3)
    with Runs() as runs:
        got, want = compiled(f)(a, ours), f(a, theirs)
    torch.testing.assert_close((got, ours), (want, theirs))
    torch.testing.assert_close(*(torch.autograd.grad(y[1].sum(), a) for y in (got, want)))
    assert runs.calls
    assert got[1].data_ptr() - got[0].data_ptr() == 24


def test_an_argument_with_a_gradient_may_be_changed():
    def f(a):
        inverse = la.inv(a + 1)
        return inverse * 2, a.mul_(2)

    fast = compiled(f)
    assert assert_agrees(
        lambda a: fast(a * 1), lambda a: f(a * 1), *trained(covariances(BATCH, 3))
    ).calls


def test_a_chain_of_products_with_shared_matrices_is_one_pass_each_way():
    def f(w, a):
        return la.inv(w @ a @ w.T + 50 * torch.eye(3, dtype=a.dtype)) @ a

    args = trained(draw(3, 3), covariances(20, 50, 3))
    assert_agrees(compiled(f), f, *args)
    steps = re.findall("kinds: (.*)", lamina.torch.explain(f, *args))
    # The copy fills `info`, and the second region adds two sums for w.
    assert steps == ["1 region" + ", 1 copy" * KEEPS_CHECKS, "2 region"]


def test_explain_gives_lines_and_reasons():
    def f(a, x):
        y = whitened(a, x)
        return torch.fft.fft(y), la.eigh(a)

    text = lamina.torch.explain(f, covariances(BATCH, 3), x=draw(BATCH, 3))
    taken, left = (
        f"{__file__}:{g.__code__.co_firstlineno + k}: " for g, k in ((whitened, 1), (f, 2))
    )
    assert re.search(f"Lamina takes .*\n    {taken}linalg_cholesky_ex", text)
    assert re.search(f"as Lamina has no such operation\n(.*\n)?    {left}_fft_r2c", text)
    assert f"as the signs of its vectors may show in a result\n    {left}_linalg_eigh" in text
    assert "Backward" not in text
    assert "no faster" in lamina.torch.explain(f, covariances(20, 3), draw(20, 3))


def test_an_unknown_rest_is_refused():
    with pytest.raises(Exception, match='"rest" must be "inductor" or "eager"'):
        compiled(lambda x: x + 1, options={"rest": "xla"})(draw(2))


@pytest.mark.filterwarnings("ignore:Dynamo detected a call")
@pytest.mark.parametrize("name", CALLS)
def test_other_peoples_code(device, name):
    call = CALLS[name]
    if not call.is_available():
        pytest.skip(f"needs {call.package}, or another version of PyTorch")
    args = trained(*map(torch.tensor, call.draw(Draws(8000))), device=device)
    f = call.function(args[0])
    runs = assert_agrees(compiled(f), f, *args)
    assert runs.calls or (device == "cuda" and not call.factors)
    assert not runs.fallbacks
