"""Saving a trial's sample as CSV."""

import contextlib
from pathlib import Path

from robfw.plugin.errors import InputError, NotApplicable, PluginError
from robfw.plugin.sample import Sample
from robfw.plugin.trial import Trial
from robfw.report.formats import as_csv
from robfw.runner.task import ONCE


def save_sample(trial: Trial, path: Path) -> str:
    """Save the contaminated sample, or the clean one if there is no other, and say which it was."""
    if trial.replicate == ONCE:
        raise InputError("this result is of a whole combination, so it has no sample to save")
    if not trial.combination.unset:
        with contextlib.suppress(PluginError, NotApplicable):
            _write(trial.sample, path)
            return f"Saved the sample in {path}."
    with contextlib.suppress(PluginError, NotApplicable):
        _write(trial.clean, path)
        return f"Saved the clean sample in {path}, since the trial has no one contaminated sample."
    return "No sample could be drawn, so none is saved."


def _write(sample: Sample, path: Path) -> None:
    columns = {f"x{index}": column.tolist() for index, column in enumerate(sample.x.T)}
    if sample.labels is not None:
        columns["label"] = sample.labels.tolist()
    for name, values in ("weight", sample.row_weights), ("group", sample.groups):
        columns |= {} if values is None else {name: values.tolist()}
    columns["origin"] = sample.origin.tolist()
    try:
        with path.open("x", encoding="utf-8") as file:  # it must not overwrite someone's data
            file.write(as_csv(list(columns), list(zip(*columns.values(), strict=True))))
    except OSError as error:
        raise InputError(f"cannot save the sample in {path}: {error.strerror}") from None
