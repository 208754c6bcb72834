"""The problem `regression`, and the linear model."""

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.theory.nodes import nodes

MODEL = {"intercept": 3, "slopes": [2, -1], "scale": 0.5}


@pytest.mark.parametrize("df", [None, 7])
def test_the_linear_model_its_density_and_its_nodes_agree(df):
    source = robfw.data_source("linear_model", n=4000, df=df, **MODEL)
    law = stats.norm(scale=0.5) if df is None else stats.t(df, scale=0.5)
    sample, [part] = source.draw(np.random.default_rng(0)), source.population().parts
    errors = sample.x @ [-2, 1, 1] - 3
    assert stats.kstest(errors, law.cdf).pvalue > 0.01
    assert {name: each.tolist() for name, each in sample.parameters.items()} == {
        "intercept": 3,
        "slope": [2, -1],
        "scale": 0.5,
    }
    density = law.logpdf(errors) + stats.norm.logpdf(sample.x[:, :2]).sum(axis=1)
    assert np.ptp(part.log_density(sample.x) - density) < 1e-9
    points, weights = nodes(part, 4096, 0)
    standard = np.column_stack([points[:, :2], points @ [-2, 1, 1] - 3])
    third_of_random_error = 4096**-0.5 / 3
    moments = standard.T * weights @ standard
    np.testing.assert_allclose(moments, np.diag([1, 1, law.var()]), atol=third_of_random_error)
