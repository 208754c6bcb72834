"""What an R script uses in its fits is part of what its results are stored under."""

import pytest

pytestmark = pytest.mark.r

SCRIPT = 'problem <- "location"\nfit <- function(x) {{\n{}\nlist(centers = matrix(value))\n}}'


def write_study(project, bodies, replicates=1):
    for name, body in bodies.items():
        project.write(f"{name}.R", SCRIPT.format(body))
    tables = ", ".join(f'{{use = "r", label = "{name}", script = "{name}.R"}}' for name in bodies)
    study = f"""
        replicates = {replicates}
        data = [{{use = "normal", n = 3}}]
        estimator = [{tables}]
        measure = [{{use = "estimates"}}]
    """
    project.write("study.toml", study)


def values(project):
    return dict(project.rows("select estimator, mean from summary where quantity like 'center%'"))


def test_files_that_a_fit_reads_sources_or_lists_count_for_that_script_alone(project, command):
    reading = """
        source(file.path("parts", paste0("hel", "per.R")))
        connection <- file("größe und gewicht.txt")
        capture.output(type = "message", table <- base::scan("table.txt"))
        value <- helper() + as.numeric(readLines(connection)) + table + length(list.files("tables"))
    """
    write_study(project, {"reading": reading, "bystander": "value <- 1"})
    files = {"parts/helper.R": "helper <- function() 1", "größe und gewicht.txt": "1\n", "table.txt": "1"}
    for name, text in (files | {"tables/a": ""}).items():
        project.write(name, text)
    assert (project.run().computed, values(project)) == (2, {"reading": 4, "bystander": 1})
    for name, text in (*files.items(), ("tables/b", "")):
        project.write(name, text.replace("1", "2"))
        output = command("run", "study.toml", "--dry-run")[1]  # so it is no probe that notices
        assert "To compute: 1 trial" in output and name.replace("/b", "/*") in output
        project.write(name, text)
    assert (project.run().computed, values(project)) == (1, {"reading": 5, "bystander": 1})


def test_what_a_fit_writes_is_no_input_and_a_variable_is_noticed_by_the_probe(project, monkeypatch):
    body = """
        writeLines(format(x[1]), "in.txt")
        log <- file("log.txt")
        writeLines(readLines("in.txt"), log)
        close(log)
        system("cat in.txt > out.txt")
        value <- 0 * scan("out.txt", quiet = TRUE) + as.numeric(Sys.getenv("SHIFT"))
    """
    write_study(project, {"writing": body}, replicates=3)
    for shift, computed in (1, 3), (1, 0), (2, 3):
        monkeypatch.setenv("SHIFT", str(shift))
        assert (project.run().computed, values(project)) == (computed, {"writing": shift})


def test_mending_the_file_behind_a_crash_recomputes_it(project):
    write_study(project, {"crashing": 'if (!(value <- scan("side.txt"))) quit(status = 3)'})
    for value, failed in (0, 1), (5, 0):
        project.write("side.txt", str(value))
        assert project.run().failed == failed
