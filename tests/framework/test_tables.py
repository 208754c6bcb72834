"""Tables for a paper: who is bold, what is shown, and how."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw.report.comparison import two_sided_chance
from robfw.report.rounding import evenly, left_out
from support.project import Project

ODD = 'a_b & 5% "α≤" -- [x] \\input{y} $#~^<|>`'  # noqa: RUF001

PLUGINS = """
import numpy as np
import robfw

class Offset(robfw.Estimator):
    name = "offset"
    by: float = 0.0
    jitter: float = 0.01
    fails_below: float = -1e9

    def fit(self, x, rng):
        if x[0, 0] < self.fails_below:
            raise ValueError("hard")
        centre = x[:1] + self.by + self.jitter * rng.standard_normal()
        return robfw.Fit(labels=np.zeros(len(x), int), centers=centre)

class Score(robfw.Measure):
    name = "score"
    declared_quantities = {
        "gain": robfw.Quantity(title="net gain", better="higher"),
        "lo*": robfw.Quantity(better="lower"),
        "count": robfw.Quantity(better="higher", censored=True),
    }

    def evaluate(self, trial):
        at = trial.fit.centers[0, 0]
        count = None if trial.estimator.by == 0 else at
        return {"gain": at, "loss[0]": 1e200 * at, "plain": at, "count": count}

class Theory(robfw.PopulationMeasure):
    name = "theory"
    declared_quantities = {"limit": robfw.Quantity(better="higher")}

    def evaluate(self, combination):
        return {"limit": 1 + combination.estimator.by}

@robfw.hookimpl
def robfw_estimators():
    return [Offset]

@robfw.hookimpl
def robfw_measures():
    return [Score, Theory]
"""

# The samples vary a hundred times as much as the estimators do, so only pairing can tell these apart.
STUDY = f"""
replicates = 12
plugins = ["mine.py"]
data = [{{use = "normal", vary.n = [5, 8], vary.means = {{low = [0], high = [-3]}}}}]
estimator = [
    {{use = "offset", label = "top"}},
    {{use = "offset", label = "near", by = -0.004}},
    {{use = "offset", label = "edge", by = -0.011}},
    {{use = "offset", label = '{ODD}', by = -0.1}},
    {{use = "offset", label = "picky", by = -0.2, fails_below = 0}},
]
measure = [{{use = "score"}}, {{use = "theory"}}]
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tables"))
    project.write("mine.py", PLUGINS)
    return project.run(STUDY)


def best_in(table):
    frame = table.to_frame()
    names = [each for each in frame if each.endswith(" best")]
    return [{name.removesuffix(" best") for name in names if row[name]} for _, row in frame.iterrows()]


@pytest.mark.parametrize(("quantity", "sign"), [("gain", 1), ("loss[0]", -1)])
def test_the_best_are_those_that_scipys_paired_test_keeps(results, quantity, sign):
    rows = results.query("select * from results where quantity = 'gain' and estimator <> 'picky'")
    table = results.table(quantity, without={"estimator": "picky"})
    expected = []
    for data in table.to_frame()["data"]:
        wide = sign * rows[rows.data == data].pivot(index="replicate", columns="estimator", values="value")
        best = wide.mean().idxmax()
        chances = {name: stats.ttest_rel(wide[best], wide[name]).pvalue for name in wide if name != best}
        expected.append({best, *(name for name, chance in chances.items() if chance >= 0.05 / 3)})
        assert stats.ttest_ind(wide["top"], wide[ODD]).pvalue > 0.5
    assert best_in(table) == expected
    assert max(map(len, expected)) > 1 if sign > 0 else expected == [{ODD}] * 4


@pytest.mark.parametrize("df", [1, 2, 3, 4, 19, 20, 4999])
def test_the_t_distribution_is_scipys(df):
    for t in 0, 0.3, 2.1, 40:
        assert two_sided_chance(3 * t, 3, df) == pytest.approx(2 * stats.t.sf(t, df), abs=1e-12)


def test_failing_on_the_hard_samples_wins_nothing(results):
    table = results.table("gain", where={"data.means": "low", "data.n": 5})
    [means] = table.to_frame().filter(like=" mean").to_dict("records")
    assert max(means, key=means.get) == "picky mean"
    assert "top" in best_in(table)[0] and "picky" not in best_in(table)[0]
    assert re.search(r"\[a\] Failed in \d+ of 12 replicates", str(table))


def test_only_the_estimators_shown_compete_and_theory_needs_no_test(results):
    assert best_in(results.table("gain", where={"estimator": [ODD, "picky"]}))[0] == {ODD}
    assert best_in(results.table("limit")) == [{"top", "near"}] * 4
    assert "from theory" in str(results.table("limit")) and "t test" not in str(results.table("limit"))


def test_nothing_is_bold_with_no_better_side_or_with_censoring(results):
    assert (
        r"\textbf" in results.table("gain").to_latex() and "paired t test" in results.table("gain").to_latex()
    )
    for table in results.table("plain"), results.table("count"), results.table("gain", bold=False):
        assert r"\textbf" not in table.to_latex() and "Bold" not in table.to_latex()
    text = str(results.table("count"))
    assert text.splitlines()[2].split()[2] == "missing" and "not ranked" in " ".join(text.split())


def test_a_variance_has_its_error_and_is_compared_on_shared_samples(project):
    trims = {"use": "trimmed_mean", "vary": {"trim": [0, 0.25]}}
    study = {"replicates": 150, "data": [{"use": "normal", "n": 16}], "estimator": [trims]}
    results = robfw.run(
        study | {"measure": [{"use": "monte_carlo_variance"}]}, project.store, jobs=1, quiet=True
    )
    table = results.table("center_variance")
    (first, second), errors = (table.to_frame().filter(like=part).iloc[0] for part in (" mean", " mcse"))
    assert list(errors) == list(results.table("center_variance_se").to_frame().filter(like=" mean").iloc[0])
    assert second - first < 2 * np.hypot(*errors)
    assert best_in(table) == [{"trimmed_mean(trim=0)"}]


def test_settings_have_columns_and_constants_go_to_the_note(results, command):
    options = "gain", "--store", str(results.store), "--where", "estimator=top,near", "--digits", "2"
    assert command("table", *options)[1].split()[:4] == ["n", "means", "top", "near"]
    renamed = "--rename", "data.means=centre", "--rename", "top=k = 1", "--rename", "low=at 0"
    output = command("table", *options, "--where", "data.n=8.0", *renamed, "--no-errors")[1]
    header, _, first, _, _, *note = output.splitlines()
    assert re.split(" {2,}", header) == ["centre", "k = 1", "near"]
    assert re.fullmatch(r"at 0( +-?\d\.\d\d\*?){2}", first)
    assert all(words in " ".join(note) for words in ("net gain", "n = 8", "greatest Monte Carlo"))


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--where", "data.n=6"], "data.n is never '6'. Choose from: 5, 8"),
        (["--where", "means=low"], "data.means"),
        (["--where", "data.n"], "takes a name, = and a value"),
        (["--without", "data=normal"], "no result passes"),
        (["--rename", "topp=x"], "Did you mean 'top'"),
        (["--digits", "-1"], "digits must be"),
    ],
)
def test_a_wrong_option_is_named(results, command, option, words):
    status, _, message = command("table", "gain", "--store", str(results.store), *option)
    assert (status, words in message) == (2, True)


def test_latex_has_spanning_headings_and_as_many_cells_in_every_line(results):
    latex = results.table("gain", rows="estimator", columns="data").to_latex()
    assert r"\multicolumn{4}{c}{n = 5}" in latex and r"\cmidrule(lr){2-5} \cmidrule(lr){6-9}" in latex
    for line in (each for each in latex.splitlines() if each.endswith(r"\\")):
        spans = sum(int(each) - 1 for each in re.findall(r"\\multicolumn\{(\d+)", line))
        assert len(re.findall(r"(?<!\\)&", line)) + 1 + spans == 9
    assert r"a\_b \& 5\%" in latex and r"\input" not in latex and "--" not in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_latex_compiles(results, project):
    tables = [
        results.table("loss[0]"),
        results.table("count", rows="estimator", columns="data", errors=False),
    ]
    body = "\n".join(each.to_latex() for each in tables)
    project.write(
        "t.tex", r"\documentclass{article}\usepackage{booktabs}\begin{document}" f"\n{body}\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "t.tex"], cwd=project.folder, capture_output=True
    )
    assert done.returncode == 0, done.stdout[-800:]


@pytest.mark.parametrize(
    ("numbers", "is_bounded", "texts"),
    [
        ([(0.912, 0.0431), (1.0, 0.0), (0.5, 0.02), (1e-5, 0.011)], True, "0.912 1.000 0.500 0.000"),
        ([(12.345, 0.21), (3.2, 0.4), (0.0123, 0.001)], False, "12.345 3.200 0.012"),
        ([(12.345, 0.21), (3.2, 0.1), (2.5e100, 1e99)], False, "12.35 3.20 2.50e+100"),
        ([(12.345, 0.21), (3.2, 0.4), (1.5e-9, 1e-10)], False, "12.35 3.20 1.50e-09"),
        ([(15.0, None), (64.0, None), (np.inf, None)], False, "15 64 inf"),
        ([(0.052632, None), (0.5, None), (0.25, None)], True, "0.0526 0.5000 0.2500"),
    ],
)
def test_digits_are_even_unless_a_number_would_be_lost_or_swamped(numbers, is_bounded, texts):
    assert " ".join(mean for mean, _ in evenly(numbers, None, is_bounded=is_bounded)) == texts


def test_a_count_of_replicates_cannot_pass_for_a_value():
    assert left_out(0, 1, 1, "unproved") == "unproved"
    assert left_out(2, 3, 20, "censored") == "failed in 2 and censored in 3 of 20 replicates"
    assert left_out(0, 0, 20, "censored") == ""


def test_a_declaration_is_checked():
    with pytest.raises(robfw.InputError, match='"higher", "lower" or None'):
        robfw.Quantity(better="high")


class Spread(robfw.AggregateMeasure):
    name = "spread"
    declared_quantities = {"spread": robfw.Quantity(better="lower", error_suffix="_se")}  # noqa: RUF012

    def collect(self, trial):
        return float(trial.fit.centers[0, 0])

    def combine(self, rows):
        return {"spread": np.std(rows), "spread_se": np.std(rows) / np.sqrt(2 * len(rows))}


def test_a_caption_calls_no_test_paired_that_had_nothing_to_pair(tmp_path):
    study = {"replicates": 5, "data": {"use": "normal", "n": 9}, "estimator": ["mean", "median"]}
    results = robfw.run(study | {"measure": Spread}, tmp_path / "store.sqlite", jobs=1, quiet=True)
    assert "an unpaired t test" in results.table("spread", columns="estimator").to_latex()
