"""The option `common_random_numbers`."""

import numpy as np

import robfw

STUDY = """
replicates = 4
data = [{use = "normal", n = 9, vary.covariances = [1, 4]}]
contamination = [{use = "uniform_noise", count = 2}]
estimator = [{use = "kmeans", k = 1}]
measure = [{use = "estimates"}]
"""
CENTERS = "select value from results where quantity = 'center[0,0]' order by data, replicate"


def test_a_sample_scales_with_its_setting_and_the_default_streams_come_back(project, command):
    apart = project.run(STUDY).query(CENTERS).value.to_numpy()
    assert not np.allclose(apart[4:], 2 * apart[:4])

    project.write("study.toml", "common_random_numbers = true" + STUDY)
    assert "8 results: common_random_numbers changed\n" in command("run", "study.toml", "--dry-run")[1]
    common = project.run().query(CENTERS).value.to_numpy()
    np.testing.assert_allclose(common[4:], 2 * common[:4])
    assert len(set(common)) == 8
    [(trial,)] = project.rows("select max(trial) from results")
    assert robfw.Results(project.store).replay(trial).measures["estimates"].as_stored

    again = project.run(STUDY)
    assert again.computed == 0
    assert (again.query(CENTERS).value == apart).all()
