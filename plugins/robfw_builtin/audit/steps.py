"""An audit's steps. The quick ones come first, and are told and written before the slow searches."""

import sys
from collections.abc import Callable

import robfw
from robfw_builtin.audit import folders
from robfw_builtin.audit.experiment import design, second_fit
from robfw_builtin.audit.findings import Findings, examine
from robfw_builtin.audit.folders import Folder
from robfw_builtin.audit.measurements import Measurements
from robfw_builtin.audit.progress import note_step, showing_progress
from robfw_builtin.audit.requirements import require_auditable
from robfw_builtin.audit.result import Audit
from robfw_builtin.audit.robustness import read_robustness
from robfw_builtin.audit.settings import Settings
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.trimmed_kmeans import KMeans


def run_audit(
    data: Measurements,
    settings: Settings,
    folder: Folder,
    *,
    labelled: Callable[[Findings, Audit], str] | None,
    quiet: bool,
) -> Audit:
    """`labelled` gives the text of the labelled rows. Without it, neither they nor the report are written."""

    def tell(progress: str) -> None:
        if not quiet:
            print(progress, file=sys.stderr, flush=True)

    require_auditable(data, settings)
    folder.require_free()
    tell(f"Looking for clusters and outliers in {len(data.x):,} rows.")
    with showing_progress(quiet=quiet):
        note_step("compiling")
        Mixture().prepare()  # a fit would compile too, but with no notice
        KMeans(k=2).prepare()
        findings = examine(data.without_constants(), settings, second_fit)
        experiment = design(findings)
        result = Audit(findings, experiment)
        if not quiet:
            print(f"\n{result.verdict()}\n", flush=True)

        note_step("writing the files")
        folder.write(folders.PREPARED, experiment.prepared)
        folder.write(folders.EXPERIMENT, experiment.text())
        if labelled:
            folder.write(folders.ROWS, labelled(findings, result))
            folder.write(folders.REPORT, result.page())
    if not settings.searches:
        return result

    if result.k > 1:
        ready = f" {folder.path / folders.REPORT} already has the rest." if labelled else ""
        tell(f"Testing each cluster's stability, and searching for the points that break it.{ready}")
    file, store = folder.path / folders.EXPERIMENT, folder.path / folders.STORE
    results = robfw.run(file, store, jobs=settings.jobs, quiet=quiet or result.k == 1)
    if result.k > 1:
        result.robustness = read_robustness(results, experiment, findings)
        if labelled:
            folder.write(folders.REPORT, result.page())
    return result
