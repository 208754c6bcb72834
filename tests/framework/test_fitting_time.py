"""Fitting time as a quantity, and what must not count in it."""

import numba
import numpy as np
import pytest

import robfw

PLUGINS = """
import time
import numpy as np
import robfw

class Slow(robfw.Estimator):
    name = "slow"
    seconds: float

    def fit(self, x, rng):
        time.sleep(self.seconds)
        return robfw.Fit(labels=np.zeros(len(x), int), centers=x[:1])

@robfw.hookimpl
def robfw_estimators():
    return [Slow]
"""


def is_timed(estimator):
    combination = robfw.Combination(
        data=robfw.data_source("normal", n=5), contamination=robfw.contamination("none"), estimator=estimator
    )
    trials = [combination.trial(each) for each in range(3)]
    return [trial.fit is not None and trial.fit_seconds is not None for trial in trials]


@pytest.mark.parametrize("work", ["compile", "import", "declare"])
def test_a_fit_that_sets_up_is_not_timed(project, on_path, work):
    project.write("site/late_module.py", "")
    kernel, calls = numba.njit(lambda: 1), []
    fit = robfw.Fit(labels=np.zeros(5, int))

    class Lazy(robfw.Estimator):
        name = "lazy"

        def fit(self, x, rng):
            calls.append(x)
            if len(calls) > 1 and work == "compile":
                kernel()
            elif len(calls) > 1 and work == "import":
                __import__("late_module")
            elif len(calls) == 2:
                robfw.warming_up()
            return fit

    assert is_timed(Lazy()) == [True, False, True]


@pytest.mark.r
def test_rs_first_fit_is_not_timed(project):
    script = project.write("first.R", "fit <- function(x) list(labels = rep(1L, nrow(x)))")
    assert is_timed(robfw.estimator("r", script=str(script))) == [False, True, True]


def test_times_are_those_of_the_view_and_no_part_of_a_result(project):
    project.write("mine.py", PLUGINS)
    results = project.run(
        """
        replicates = 6
        plugins = ["mine.py"]
        data = [{use = "normal", n = 5}]
        estimator = [{use = "slow", vary.seconds = [0, 0.02]}]
        measure = [{use = "estimates"}, {use = "estimates", label = "again"}]
        """
    )
    [row] = results.table("fit_seconds").to_frame().to_dict("records")
    for name, times in results.query("select * from timings").groupby("estimator")["fit_seconds"]:
        assert (row[f"{name} mean"], row[f"{name} mcse"]) == pytest.approx((times.mean(), times.sem()))
    assert row["slow(seconds=0.02) mean"] >= 0.02
    assert results.figure("fit_seconds").figure.axes[0].get_ylabel() == "fitting time in seconds"
    assert not project.rows("select * from summary where quantity = 'fit_seconds'")
    assert project.run().computed == 0
