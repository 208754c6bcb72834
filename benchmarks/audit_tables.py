"""The audit's verdict on real tables, each whole as R has it, with no option but to drop rows with gaps.

The audit's rules were settled on TUNING. HELD_OUT played no part in that. Each table's help page in R has its
source. Arguments, if any, choose "tuning", "held-out" or tables by name.
"""

import io
import subprocess
import sys

import numpy as np
import pandas as pd

from peers import bridge_rscript
from robfw_builtin.audit import audit
from robfw_builtin.problems.partitions import adjusted_rand

# Each table, with the column of its known classes if it has one. The audit does not see that column.
TUNING = {
    "MASS::biopsy": "class",
    "MASS::birthwt": None,
    "MASS::Boston": None,
    "MASS::Cars93": None,
    "MASS::crabs": "sp",
    "MASS::epil": None,
    "MASS::fgl": "type",
    "MASS::geyser": None,
    "MASS::mammals": None,
    "MASS::Pima.tr": "type",
    "datasets::airquality": None,
    "datasets::faithful": None,
    "datasets::iris": "Species",
    "datasets::mtcars": None,
    "datasets::quakes": None,
    "datasets::USArrests": None,
    "robustbase::bushfire": None,
    "robustbase::foodstamp": None,
    "robustbase::milk": None,
    "robustbase::possumDiv": None,
    "MASS::beav2": "activ",
    "MASS::cats": "Sex",
    "MASS::cpus": None,
    "MASS::gilgais": None,
    "MASS::Melanoma": None,
    "MASS::nlschools": None,
    "MASS::painters": None,
    "MASS::survey": "Sex",
    "MASS::synth.tr": "yc",
    "MASS::UScereal": None,
    "datasets::attenu": None,
    "datasets::LifeCycleSavings": None,
    "datasets::rock": None,
    "datasets::Seatbelts": "law",
    "datasets::swiss": None,
    "robustbase::ambientNOxCH": None,
    "robustbase::condroz": None,
    "robustbase::CrohnD": None,
    "robustbase::hbk": None,
    "robustbase::starsCYG": None,
}
HELD_OUT: dict[str, str | None] = {
    "MASS::GAGurine": None,
    "MASS::hills": None,
    "MASS::mcycle": None,
    "MASS::npr1": None,
    "MASS::Rubber": None,
    "MASS::UScrime": None,
    "MASS::VA": None,
    "MASS::whiteside": None,
    "datasets::attitude": None,
    "datasets::infert": None,
    "datasets::trees": None,
    "datasets::USJudgeRatings": None,
    "robustbase::alcohol": None,
    "robustbase::Animals2": None,
    "robustbase::education": None,
    "robustbase::pulpfiber": None,
}


def table(name: str) -> pd.DataFrame:
    package, _, data = name.partition("::")
    code = f'data({data}, package = "{package}"); write.csv(as.data.frame({data}), row.names = FALSE)'
    return pd.read_csv(io.BytesIO(subprocess.check_output([bridge_rscript(), "-e", code])))


def report(name: str, classes: str | None) -> None:
    frame = table(name)
    result = audit(frame.drop(columns=classes or []), drop_missing=True, searches=False, quiet=True)
    labels = result.labels["cluster"].dropna().astype(np.int64)
    summary = f"{name}: k = {result.k}, {np.mean(labels < 0):.0%} flagged"
    if classes:
        truth = pd.factorize(frame[classes][labels.index])[0].astype(np.int64)
        index = adjusted_rand(np.asarray(labels, np.int64), truth)
        summary += f", adjusted Rand index {index:.2f} with {classes}"
    print(f"== {summary}\n{result}\n", flush=True)


if __name__ == "__main__":
    for half, tables in ("tuning", TUNING), ("held-out", HELD_OUT):
        for name, classes in tables.items():
            if not sys.argv[1:] or {half, name.partition("::")[2]} & set(sys.argv[1:]):
                report(name, classes)
