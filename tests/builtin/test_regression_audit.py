"""`breakdown` on the result of `regress`, and the audit of a regression."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import robfw
from robfw_builtin.audit import audit
from robfw_builtin.deletion import normal_counts
from robfw_builtin.formula import regress
from support.project import ROOT

CRIME, MODEL = ROOT / "experiments/data/state_crime.csv", "murder ~ hs_grad + single + poverty + urban"


def table(n, slope):
    rng = np.random.default_rng(n)
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice([*"ab"], n), "unit": np.arange(n) // 4})
    return frame.assign(y=slope * frame.x + rng.normal(size=n)).rename(index="row {}".format)


def test_the_count_equals_enumeration_and_the_rows_are_labels():
    data = table(13, 0.5)
    data.loc["row 0", "y"] = np.nan
    result = regress("y ~ x", data, "least_squares")
    found, kept = result.breakdown("x"), data.dropna()

    def flips(rows):
        return np.polyfit(*kept.drop(list(rows))[["x", "y"]].to_numpy().T, 1)[0] * result.params["x"] <= 0

    fewest = next(k for k in itertools.count(1) if any(map(flips, itertools.combinations(kept.index, k))))
    assert found.count == found.lower_count == len(found.rows) == fewest > 1 and flips(found.rows)
    assert data.index[found.positions].tolist() == found.rows
    with pytest.raises(robfw.InputError, match="no term 'z'"):
        result.breakdown("z")


def test_whole_groups_end_the_significance_under_the_errors_that_were_chosen():
    data = table(80, 0.5)
    found = regress("y ~ x + g", data, "least_squares", "hc3").breakdown(
        "x", "significance", "unit", prove=False
    )
    assert set(data.unit[found.rows]) == set(found.groups) and len(found.rows) == 4 * found.count > 0
    before, after = (
        smf.ols("y ~ x + g", rows).fit(cov_type="HC3", use_t=True).pvalues["x"]
        for rows in (data, data.drop(found.rows))
    )
    assert before < 0.05 <= after


def test_the_example_rests_on_the_district_of_columbia(project, command):
    status, output, _ = command("audit", str(CRIME), "--formula", MODEL)
    assert not status and "hs_grad is fragile" in output and "line 10 " in output
    labelled = pd.read_csv(project.folder / "state_crime_audit/labelled.csv", index_col="state")
    assert labelled["order for hs_grad"].dropna().to_dict() == {"District of Columbia": 1}
    assert labelled["leverage"].idxmax() == "District of Columbia"
    page = (project.folder / "state_crime_audit/report.html").read_text("utf-8")
    places = [page.index(each) for each in ("is fragile", "rows are deleted", "beside MM", "leverage points")]
    assert places == sorted(places)
    status, _, message = command("audit", str(CRIME), "--output", "state_crime_audit")
    assert status and "holds the audit of a regression" in message


def test_normal_rows_are_not_called_fragile_and_the_verdict_comes_before_the_proof(capsys):
    data = table(60, 0.3).replace({"g": {"b": "b<b>"}})
    found = audit(data, formula="y ~ g:x + x + g + I(2 * x)", term=["x", "g"])
    output = capsys.readouterr().out
    assert list(found.terms) == ["x", "g[T.b<b>]"] and "fragile" not in output
    assert "before it: I(2 * x)" in " ".join(output.split()) and "before it: I(2 * x)" in found.page()
    assert output.index("g[T.b<b>]: deleting") < output.index("proved")
    assert "g[T.b&lt;b&gt;]" in found.page() and "<b>]" not in found.page()


def test_a_degenerate_fit_gets_no_verdict():
    data = table(40, 1).assign(y=lambda rows: rows.y.where(rows.unit < 3, 0))
    found = audit(data, formula="y ~ x", method="mm_regression", quiet=True)
    assert "cannot be judged" in found.verdict() and "28 of the 40 rows" in found.page()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--formula", "murder ~ povety"], "no column named 'povety'. Did you mean 'poverty'"),
        (["--formula", "state ~ urban"], "the response state is text"),
        (["--formula", MODEL, "--term", "white"], "no term 'white'"),
        (["--formula", MODEL, "--by", "region"], "no column named 'region'"),
        (["--formula", MODEL, "-k", "2"], "-k is for an audit of clusters"),
        (["--term", "urban"], "--term is for an audit of a regression"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(project, command, options, message):
    status, output, said = command("audit", str(CRIME), *options)
    assert status and message in said and not output and not list(project.folder.iterdir())


@pytest.mark.parametrize("term", ["small", "small:x"])
def test_a_small_level_does_not_make_normal_errors_fragile(term):
    data = table(400, 0).assign(small=np.arange(400) < 20)
    formula = "y ~ small" if term == "small" else "y ~ small * x"
    result = regress(formula, data, "least_squares")
    data["y"] += (3 * result.bse[term] - result.params[term]) * result.sample.x[:, -2]  # a t value of 3
    found = audit(data, formula=formula, term=term, searches=False, quiet=True).terms[term]
    assert not found.is_fragile and normal_counts(400, 2, 3).is_fragile(found.sign.count)
