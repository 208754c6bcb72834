"""What a measure tells the views about itself, so that none has to guess from its settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from robfw.plugin.errors import InputError

_DEFAULT_CRITERIA = ("parameter", "classification")


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A measure's role, and the question that it answers. It is shown in the view `measure_declarations`.

    Parameters
    ----------
    role
        The built-in views know "breakdown_search", "breakdown_adversary", "breakdown_bound",
        "breakdown_threshold", "breakdown_deletion", "asymptotic_variance", "monte_carlo_variance" and
        "max_bias". Other words are for your own.
    criterion
        What counts as breakdown. A measure that has one is in the view `breakdown`.
    components
        How many components must break.
    cluster
        The cluster that must break, or None for any.
    setting
        For a threshold, the contamination's setting that is searched.
    descending
        For a threshold, whether the search goes from high values to low ones.
    """

    role: str | None = None
    criterion: str | None = None
    components: int = 1
    cluster: int | None = None
    setting: str | None = None
    descending: bool = False

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Declaration).items():
            if not isinstance(value := getattr(self, name), kind):
                raise InputError(f"a Declaration's {name} cannot be {value!r}")


def default_declaration(settings: Mapping[str, Any]) -> Declaration:
    """A measure whose setting `criterion` is "parameter" or "classification" is a breakdown search."""
    criterion, components, cluster = map(settings.get, ("criterion", "components", "cluster"))
    if not isinstance(criterion, str) or criterion not in _DEFAULT_CRITERIA:
        return Declaration()
    return Declaration(
        role="breakdown_search",
        criterion=criterion,
        components=components if type(components) is int and components > 0 else 1,
        cluster=cluster if type(cluster) is int and cluster >= 0 else None,
    )
