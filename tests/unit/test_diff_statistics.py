"""The intervals against simulated noise whose truth is known."""

import numpy as np
import pytest

from vktrace.analysis.diff.inference import Samples, log_ratios, t_quantile

TRIALS = 600


@pytest.mark.parametrize(
    ("tail", "degrees", "tabulated"),
    [(0.025, 8, 2.306), (0.0005, 8, 5.041), (0.0005, 12, 4.318), (0.005, 30, 2.750), (0.5, 8, 0)],
)
def test_t_quantiles(tail, degrees, tabulated):
    assert t_quantile(tail, degrees) == pytest.approx(tabulated, 0.002)


def lower_bounds(runs, kernels, common, own):
    random = np.random.default_rng(runs + kernels)
    own = own * random.lognormal(0, 0.3, kernels)

    def side():
        noise = random.normal(0, common, (runs, 1)) + random.normal(0, own, (runs, kernels))
        return Samples(1e4 * np.exp(noise), np.zeros((runs, kernels)))

    cost_ns = random.lognormal(10, 1, kernels)
    trials = (log_ratios(side(), side(), cost_ns, 0.05, 0.025) for _ in range(TRIALS))
    return np.array([ratios - margins for ratios, margins in trials])


@pytest.mark.parametrize("kernels", [1, 3, 50])
@pytest.mark.parametrize(("common", "own"), [(0.2, 0.01), (0.01, 0.2), (0.05, 0.05)])
def test_all_intervals_hold_together(kernels, common, own):
    assert (lower_bounds(5, kernels, common, own).max(axis=1) > 0).mean() < 0.045


@pytest.mark.parametrize("runs", [1, 2])
def test_few_runs_hold_under_the_assumed_noise(runs):
    assert (lower_bounds(runs, 50, 0.05, 0.1).max(axis=1) > 0).mean() < 0.045


def test_noise_common_to_a_run_is_not_paid_for_fifty_times():
    assert (lower_bounds(5, 50, 0.1, 0.02)[:, 0] + np.log(1.5) > np.log(1.1)).mean() > 0.9
