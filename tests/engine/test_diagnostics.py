import numpy as np
import pytest

from bayestrees.diagnostics import convergence


def simulate_ar1(rng, shape, coefficient=0.8):
    draws = rng.standard_normal(shape)
    for step in range(1, shape[-1]):
        draws[..., step] += coefficient * draws[..., step - 1]
    return draws


def test_r_hat_and_ess_match_arviz():
    rng, chain = np.random.default_rng(0), np.arange(4)[:, None]
    correlated, independent = simulate_ar1(rng, (4, 201)), rng.standard_normal((4, 201))
    cases = [  # with `rhat` and `ess` of ArviZ 0.23.4
        (independent, 1.00788, 728.65),
        (correlated, 1.01956, 113.90),
        (correlated + chain, 1.25773, 13.44),  # different means
        (independent * (1 + chain), 1.18663, 834.00),  # different variances
        (np.exp(3 * correlated), 1.01956, 113.90),  # heavy-tailed
        (correlated.round(), 1.02025, 114.86),  # tied
    ]
    draws, r_hat, ess = zip(*cases, strict=True)
    actual = convergence(np.array(draws))
    assert actual[0] == pytest.approx(r_hat, abs=1e-5)
    assert actual[1] == pytest.approx(ess, abs=0.01)


def test_ess_of_an_ar1_process_matches_the_formula():
    ess = convergence(simulate_ar1(np.random.default_rng(0), (40, 4, 2000)))[1]
    assert np.median(ess) == pytest.approx(8000 * (1 - 0.8) / (1 + 0.8), rel=0.1)


def test_constant_draws_have_r_hat_1():
    assert convergence(np.ones((1, 4, 20)))[0] == 1
