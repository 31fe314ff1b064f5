"""The examples reach the right answers, and the demo notices a wrong one."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import lamina as lm

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def demo(monkeypatch):
    module = load("co2_vecchia")
    monkeypatch.setattr(module, "milliseconds", lambda function: 1.0)
    return module


@pytest.mark.parametrize("version", ["with_lamina", "with_numpy"])
@pytest.mark.parametrize("scale", [0.05, 0.3, 2.0])
def test_likelihood_is_exact_when_every_earlier_point_is_a_neighbour(demo, version, scale):
    years, anomalies = (column[:30] for column in demo.load_anomalies())  # has missing weeks
    correlation = demo.covariance(years, scale)
    variance = anomalies @ np.linalg.solve(correlation, anomalies) / len(years)
    exact = multivariate_normal(cov=variance * correlation).logpdf(anomalies)

    times, values = demo.windows(years, anomalies, neighbours=len(years) - 1)
    approximate = getattr(demo, version)(times, values[..., None], scale)
    assert approximate == pytest.approx(exact, rel=1e-12)


def number_after(label, text):
    return float(text.partition(label)[2].split()[0].rstrip(");"))


def test_the_fit_improves_on_the_grid(demo, capsys):
    demo.main()
    text = capsys.readouterr().out
    assert demo.SCALES[1] < number_after("Best length scale:", text) < demo.SCALES[-2]
    assert number_after("Log-likelihood", text) > number_after("(log-likelihood", text)


def test_the_nile_has_the_published_variances(capsys):
    load("nile_local_level").main()
    text = capsys.readouterr().out
    assert number_after("Noise variance", text) == 15099
    assert number_after("Drift variance", text) == pytest.approx(1469.1, rel=1e-4)


@pytest.mark.parametrize("factor", [1 + 1e-8, np.nan])
def test_disagreement_is_an_error(demo, monkeypatch, factor):
    correct = demo.with_lamina
    monkeypatch.setattr(demo, "SCALES", demo.SCALES[:2])
    monkeypatch.setattr(demo, "with_lamina", lm.compile(lambda *args: factor * correct(*args)))
    with pytest.raises(SystemExit, match="disagree"):
        demo.main()
