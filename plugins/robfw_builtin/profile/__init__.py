"""The profile: one estimator's robustness and efficiency, beside the built-ins for its problem."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import robfw

if TYPE_CHECKING:
    from robfw_builtin.profile.page import Profile

__all__ = ["profile"]


def profile(
    estimator: str | robfw.Estimator | Callable[..., Any],
    settings: Mapping[str, Any] | None = None,
    *,
    columns: int | None = None,
    data: str | None = None,
    output: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> "Profile":
    """Find an estimator's breakdown point, efficiency, influence function and maximum bias from its `fit`.

    Parameters
    ----------
    estimator
        An estimator, its class or a function. Or as text: a name, a plugin file, a function such as
        "mine.py:fit", or an earlier profile's experiment file.
    settings
        The estimator's. A function has those of the estimator `python`, such as `problem` and `params`.
    columns
        How many the model has, with any response. By default, the fewest that suit the problem.
    data
        The name of a data source with a population, in place of the problem's usual model.
    output
        The folder for the page, the experiment file and the store. By default NAME_profile.
    jobs, quiet
        How many worker processes to use, and whether to show no progress.

    Returns
    -------
    A `Profile`, which a notebook shows as the page. It has the `table`, the `results` and the `folder`.

    References
    ----------
    The manual's page docs/guides/profile.md.
    """
    from robfw_builtin.profile.experiment import prepare_folder
    from robfw_builtin.profile.page import PAGE, Profile
    from robfw_builtin.profile.subject import subject_of

    experiment: Path | dict[str, Any]
    if isinstance(estimator, str) and estimator.endswith(".toml"):
        if settings or columns or data or output:
            raise robfw.InputError(
                f"{estimator} has all the settings, and its folder is the output. Edit it."
            )
        folder = (experiment := Path(estimator).expanduser()).parent
    else:
        subject = subject_of(estimator, dict(settings or {}))
        folder, experiment = prepare_folder(
            subject, columns, data, Path(output).expanduser() if output else None
        )
    found = Profile(robfw.run(experiment, folder / "results.sqlite", jobs=jobs, quiet=quiet), folder)
    found.page.save(folder / PAGE)
    return found
