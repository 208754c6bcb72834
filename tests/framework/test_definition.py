import json

import pytest

from robfw.definition.load import load_experiment
from robfw.design.design import build_design

VALID = """
replicates = 3
[[data]]
use = "normal"
n = 20
means = [[0, 0], [5, 0]]
[[contamination]]
use = "outliers"
count = 2
[[estimator]]
use = "trimmed_kmeans"
k = 2
alpha = 0.1
[[measure]]
use = "estimates"
"""
FACTORIAL = """
replicates = 5
[[data]]
use = "normal"
vary.means = [[0, 5], [0, 5, 9]]
n = 30
[[contamination]]
use = "none"
[[contamination]]
use = "uniform_noise"
vary.fraction = [0.05, 0.15]
[[estimator]]
use = "trimmed_kmeans"
vary.k = [2, 3]
vary.alpha = [0.0, 0.1]
[[estimator]]
use = "trimmed_kmeans"
label = "oracle"
link.k = "data.k"
link.alpha = "contamination.fraction"
[[measure]]
use = "accuracy"
[[measure]]
use = "breakdown_point"
[[exclude]]
estimator = "trimmed_kmeans"
contamination = "uniform_noise(fraction=0.15)"
"""


def test_vary_link_label_and_exclude(project):
    design = build_design(load_experiment(project.write("study.toml", FACTORIAL)))
    assert (len(design.points), design.excluded, design.trials) == (22, 8, 110)
    assert [level.name for level in design.points[1].levels] == [
        "normal(means=[0, 5])",
        "none",
        "trimmed_kmeans(k=2, alpha=0.1)",
    ]
    oracles = [point.estimator.plugin for point in design.points if point.estimator.name == "oracle"]
    assert [(each.k, each.alpha) for each in oracles] == [(k, a) for k in (2, 3) for a in (0, 0.05, 0.15)]


def test_dry_run_shows_the_size_and_the_skips_and_writes_nothing(project, command):
    project.write("study.toml", FACTORIAL)
    status, output, _ = command("run", "study.toml", "--dry-run")
    assert status == 0
    assert "22 combinations x 5 replicates, 110 trials" in output
    assert "breakdown_point, in 10 combinations: the contamination none has no count" in output
    assert not project.store.exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("alpha =", "alhpa =", "table 1 (trimmed_kmeans): unknown key 'alhpa'. Did you mean 'alpha'?"),
        ("alpha = 0.1", "alpha = 1.5", "alpha = 1.5: should be less than 1"),
        ("alpha = 0.1", "alpha = nan", "alpha = nan"),
        ("alpha = 0.1", "alpha = [0.1, 0.2]", "write vary.alpha = [0.1, 0.2]"),
        ("alpha = 0.1", "vary.alpha = [0.1, 2]", "alpha = 2: should be less than 1 (in vary.alpha)"),
        ("alpha = 0.1", "vary.alpha = 0.1", "should be a list"),
        ("alpha = 0.1", "vary.alpha = [0.1, 0.1]", "two levels are named"),
        ("alpha = 0.1", "alpha = 0.1\nvary.alpha = [0.2]", "both set"),
        ("alpha = 0.1", 'link.alpha = "contamination.fraction"', "outliers has no fraction"),
        ("alpha = 0.1", 'link.alpha = "data.n"', "link.alpha took it from data normal"),
        ("alpha = 0.1", 'link.alpha = "measure.x"', "should be data.SETTING or contamination.SETTING"),
        ("alpha = 0.1", "seed = 1", "move it above the first table"),
        ("k = 2", "k = true", "must not be true or false"),
        ("k = 2", "k = 2.5", "k = 2.5"),
        ("k = 2", "", "k is missing"),
        ("count = 2", "", "count is missing, and no measure searches over it"),
        ('"outliers"', '"point_mass"\nat = [1, 2, 3]', "at has 3 coordinates, and the data have 2"),
        ('"trimmed_kmeans"', '"trimed_kmeans"', "Did you mean 'trimmed_kmeans'?"),
        ('"estimates"', '"kmeans"', "It belongs in [[estimator]]"),
        ('use = "estimates"', "", "must name the plugin"),
        ("[[measure]]", "[[measures]]", "unknown key 'measures'. Did you mean 'measure'?"),
        ("[[measure]]", "[measure]", "double brackets"),
        ("[[measure]]", '[[exclude]]\nestimator = "t3"\n[[measure]]', "'t3' matches nothing"),
        ("[[measure]]", '[[exclude]]\ndata = "normal"\n[[measure]]', "nothing to run"),
        ("[[measure]]", '[[data]]\nuse = "csv"\npath = "gone.csv"\n[[measure]]', "cannot read gone.csv"),
        ("replicates = 3", "replicates = 0", "replicates = 0"),
        ("replicates = 3", "replicates = 100_000_001", "the limit is 100,000,000"),
        ("replicates = 3", 'plugins = ["gone.py"]', "no plugin file gone.py"),
        ("replicates = 3", "replicates = ", "not valid TOML"),
        ("replicates = 3", "replicates =\u00a03", "The character there is NO-BREAK SPACE"),
        ("replicates = 3", "name = \u201cmine\u201d", "The character there is LEFT DOUBLE QUOTATION MARK"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_store(project, command, old, new, cause):
    project.write("study.toml", VALID.replace(old, new))
    status, output, message = command("run", "study.toml")
    assert (status, output, message.count("\n")) == (2, "", 1)
    assert "study.toml" in message
    assert cause in message
    assert not project.store.exists()


def test_a_vast_design_is_refused_without_being_expanded(project, command):
    levels = json.dumps(list(range(1, 1001)))
    vast = VALID.replace("k = 2", f"vary.k = {levels}\nvary.effort = {levels}")
    project.write("study.toml", vast.replace("count = 2", f"vary.count = {levels}\nvary.distance = {levels}"))
    status, _, message = command("run", "study.toml")
    assert status == 2
    assert "1,000,000,000,000 combinations" in message


def test_a_file_saved_on_windows_gives_the_same_design(project):
    project.file.write_bytes(b"\xef\xbb\xbf" + VALID.replace("\n", "\r\n").encode())
    keys = [
        build_design(load_experiment(path)).points[0].key
        for path in (project.file, project.write("b.toml", VALID))
    ]
    assert keys[0] == keys[1]


def test_spelling_out_a_default_keeps_the_identity(project):
    spelt = VALID.replace("count = 2", 'count = 2.0\nmode = "add"').replace("k = 2", "k = 2\neffort = 1")
    keys = {
        build_design(load_experiment(project.write("a.toml", text))).points[0].key for text in (VALID, spelt)
    }
    assert len(keys) == 1


@pytest.mark.parametrize(
    ("k", "contamination", "kept"),
    [
        (10**9, '"none"', 18),
        (19, '"none"', 18),
        (10**9, '"outliers", count = 10', 27),
        (27, '"outliers", count = 10', None),
    ],
)
def test_more_clusters_than_rows_are_refused_before_the_run(project, command, k, contamination, kept):
    project.write(
        "study.toml",
        f"""
        data = [{{use = "normal", n = 20}}]
        contamination = [{{use = {contamination}}}]
        estimator = [{{use = "trimmed_kmeans", k = {k}, alpha = 0.1}}]
        measure = [{{use = "estimates"}}]
        """,
    )
    status, _, message = command("run", "study.toml", "--dry-run")
    assert status == (2 if kept else 0)
    assert not kept or f"(trimmed_kmeans): k = {k} is more than the {kept} rows that are kept" in message
