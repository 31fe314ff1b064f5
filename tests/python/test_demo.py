"""The demo's likelihood is the Gaussian density, and the demo notices a wrong one."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal

SOURCE = Path(__file__).parents[2] / "examples" / "co2_vecchia.py"


@pytest.fixture
def demo(monkeypatch):
    spec = importlib.util.spec_from_file_location("co2_vecchia", SOURCE)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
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
    [approximate] = getattr(demo, version)(demo.covariance(times, scale)[None], values[..., None])
    assert approximate == pytest.approx(exact, rel=1e-12)


def test_the_best_scale_lies_inside_the_grid(demo, capsys):
    demo.main()
    best = float(capsys.readouterr().out.partition("Best length scale:")[2].split()[0])
    assert demo.SCALES[1] < best < demo.SCALES[-2]


@pytest.mark.parametrize("factor", [1 + 1e-8, np.nan])
def test_disagreement_is_an_error(demo, monkeypatch, factor):
    correct = demo.with_lamina
    monkeypatch.setattr(demo, "SCALES", demo.SCALES[:2])
    monkeypatch.setattr(demo, "with_lamina", lambda *operands: factor * correct(*operands))
    with pytest.raises(SystemExit, match="disagree"):
        demo.main()
