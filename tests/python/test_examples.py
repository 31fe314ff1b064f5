"""The examples beyond the demo, each against an independent answer."""

import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import haldane_model
import ising_network
import lamina as lm
import radar_tracker
import robot_arm
from test_demo import number_after


@pytest.fixture
def co2_plot():
    pytest.importorskip("matplotlib")
    import co2_plot

    return co2_plot


def test_a_prediction_is_exact_when_every_reading_is_near(co2_plot):
    years, ppm = (column[: co2_plot.AROUND] for column in co2_plot.load_record())
    anomalies, dates = ppm - ppm.mean(), years[0] + np.array([-0.1, 0.2, 0.5, 3])
    process = co2_plot.Process(scale=0.3, noise=0.2, variance=1.7)
    joint = co2_plot.covariance(np.concatenate([years, dates]), process.scale, process.noise)
    known, cross = np.split(joint[: len(years)], [len(years)], axis=1)
    weights = np.linalg.solve(known, cross)
    variances = process.variance * (1 + process.noise - (weights * cross).sum(0))
    got = co2_plot.predict(process, years, anomalies, dates)
    assert_allclose(got, [anomalies @ weights, np.sqrt(variances)], rtol=1e-10)


def test_the_band_is_drawn_and_holds_unseen_readings(co2_plot, tmp_path, capsys):
    from matplotlib.image import imread

    co2_plot.main(tmp_path / "co2.png")
    text = capsys.readouterr().out
    assert number_after("95% band:", text) == pytest.approx(0.95, abs=0.03)  # two standard errors
    red, _, blue, _ = imread(tmp_path / "co2.png").T
    assert 0.05 < np.mean(blue > red + 0.1) < 0.5


def test_the_digits_are_learnt_through_the_layer(capsys, request, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("sklearn")
    import digits_torch

    # The steps are so short that threads would only wait for each other on a busy machine.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    lm.configure(threads=1)
    train, moved = digits_torch.train, []

    def watched(model, *data):
        before = [p.detach().clone() for p in model.parameters()]
        train(model, *data)
        moved.extend((p != q).all() for p, q in zip(before, model.parameters(), strict=True))

    monkeypatch.setattr(digits_torch, "train", watched)
    digits_torch.main()
    assert moved == [True] * 5
    assert number_after("Accuracy", capsys.readouterr().out) > 0.9


def test_the_network_sums_every_state():
    spins = np.array(list(itertools.product([1, -1], repeat=16))).reshape(-1, 4, 4)
    energies = -sum((s[:, 1:] * s[:, :-1]).sum((1, 2)) for s in (spins, spins.mT))
    temperatures = np.array([1.0, 2.3, 5])
    chances = np.exp(-energies / temperatures[:, None])
    chances /= chances.sum(1, keepdims=True)
    mean, variance = chances @ energies, chances @ energies**2 - (chances @ energies) ** 2
    got = ising_network.thermodynamics(temperatures, 4)
    assert_allclose(got, [mean / 16, variance / temperatures**2 / 16], rtol=1e-10)


def test_a_finite_magnet_melts_a_little_early(capsys):
    ising_network.main()
    peak = number_after("The peak is at", capsys.readouterr().out)
    assert 0.8 * ising_network.CRITICAL < peak < ising_network.CRITICAL


def test_the_tracker_learns_the_radars_noise(capsys, monkeypatch):
    monkeypatch.setattr(radar_tracker, "TARGETS", 200)
    radar_tracker.main()
    text = capsys.readouterr().out
    assert number_after("Noise of a range", text) == pytest.approx(0.5, rel=0.03)
    assert number_after("last position:", text) < 0.5  # better than one sighting


def test_the_arm_reaches_its_targets(capsys, monkeypatch):
    monkeypatch.setattr(robot_arm, "TARGETS", 900)
    robot_arm.main()
    text = capsys.readouterr().out
    assert number_after("Reached", text) > 890
    assert 5 < number_after("Mean steps:", text) < 8


def test_each_live_pixel_is_fitted_and_knows_its_error(capsys, monkeypatch, tmp_path):
    pytest.importorskip("matplotlib")
    import lifetime_image

    monkeypatch.setattr(lifetime_image, "SIDE", 64)
    lifetime_image.main(tmp_path / "lifetimes.png")
    text = capsys.readouterr().out
    assert number_after("Failed fits:", text) == number_after("Dead pixels:", text) > 0
    assert number_after("95% intervals:", text) == pytest.approx(0.95, abs=0.01)
    assert (tmp_path / "lifetimes.png").stat().st_size > 0


@pytest.mark.parametrize(
    ("mass", "flux", "want"), [(0.0, 1.5, -1), (0.5, -1.0, 1), (1.5, 1.5, 0), (0.5, 0.1, 0)]
)
def test_the_chern_number_follows_haldanes_phase_diagram(mass, flux, want):
    """The sign comes from the Berry phases around the cells of a grid, in NumPy."""
    side = np.linspace(0, 2 * np.pi, 13)
    h = [[haldane_model.hamiltonian(np.array([x, y]), mass, flux) for y in side] for x in side]
    u = np.linalg.eigh(h).eigenvectors[..., 0]
    corners = u[:-1, :-1], u[1:, :-1], u[1:, 1:], u[:-1, 1:]
    loops = np.prod(np.vecdot(corners, np.roll(corners, -1, 0)), 0)
    assert -np.angle(loops).sum() / (2 * np.pi) == pytest.approx(want)
    assert haldane_model.chern_number(mass, flux) == pytest.approx(want, abs=1e-3)


def test_the_phase_diagram_is_printed(capsys):
    haldane_model.main()
    assert {"+1.000", "-1.000"} <= set(capsys.readouterr().out.split())


def test_zero_forcing_has_the_error_rate_of_theory(monkeypatch, tmp_path):
    pytest.importorskip("matplotlib")
    import mimo_link

    monkeypatch.setattr(mimo_link, "CHANNELS", 20_000)
    monkeypatch.setattr(mimo_link, "DECIBELS", np.array([0.0, 6]))
    zero_forcing, lmmse = mimo_link.main(tmp_path / "mimo.png")
    assert_allclose(zero_forcing, mimo_link.theory(mimo_link.DECIBELS), rtol=0.03)
    assert np.all(lmmse < zero_forcing)
    assert (tmp_path / "mimo.png").stat().st_size > 0


def test_nuts_finds_the_sensors_parameters():
    pytest.importorskip("numpyro")
    import sensors_numpyro

    samples = sensors_numpyro.main()
    for name, truth in sensors_numpyro.TRUTH.items():
        assert abs(samples[name].mean() - truth) < 3 * samples[name].std() < 0.15 * truth
