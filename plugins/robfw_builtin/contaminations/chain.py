"""Schemes that are applied one after another."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, PrivateAttr

import robfw


class Chain(robfw.Contamination):
    """Several schemes in turn. Each takes the sample that the one before it left as its clean one."""

    name = "chain"
    accepts = ("missing",)  # each step is asked for itself

    steps: robfw.SchemeTables = Field(
        min_length=1, description='the schemes, each a table such as {use = "outliers", count = 3}'
    )

    _schemes: list[robfw.Contamination] = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._schemes = [robfw.contamination(step) for step in self.steps]

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"steps": [{"use": "outliers", "count": 2}, {"use": "missing_cells", "probability": 0.1}]}]

    @property
    def runs_users_code(self) -> bool:
        return any(
            getattr(each, "runs_users_code", not type(each).__module__.startswith(f"{__package__}."))
            for each in self._schemes
        )

    def fingerprint(self) -> str:
        return " ".join([super().fingerprint(), *(each.fingerprint() for each in self._schemes)])

    def prepare(self) -> None:
        for scheme in self._schemes:
            scheme.prepare()

    def check(self, data: robfw.DataSource) -> None:
        for scheme in self._schemes:
            scheme.check(data)

    def declared_mode(self) -> Literal["add", "replace", "delete"] | None:
        modes = {each.declared_mode() for each in self._schemes if not each.is_idle()}
        return modes.pop() if len(modes) == 1 else None

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        # With a stream for each step, one step's amount does not change the draws of the next.
        for scheme, seed in zip(self._schemes, rng.integers(2**63, size=len(self._schemes)), strict=True):
            sample.require_accepted_by(scheme)
            clean = _with_origin(sample, None)
            if (spoiled := scheme.apply(clean, np.random.default_rng(seed))) is not clean:
                spoiled = spoiled.traced_to(clean)
                sample = _with_origin(spoiled, np.append(sample.origin, -1)[spoiled.origin])
        return sample

    def population(self, clean: robfw.Population, n: int | None) -> robfw.Population | None:
        for scheme in self._schemes:
            if (spoiled := scheme.population(clean, n)) is None:
                raise robfw.NotApplicable(f"the chain's step {scheme.name} has no population")
            if n and spoiled is not clean and spoiled.mixing and not spoiled.mixing.replacing:
                n = round(n / (1 - spoiled.mixing.share))
            clean = spoiled
        return clean


def _with_origin(sample: robfw.Sample, origin: robfw.Ints | None) -> robfw.Sample:
    kept = ("x", "labels", "parameters", "columns", "row_weights", "groups")
    own = {name: getattr(sample, name) for name in kept}
    return robfw.Sample(**own, origin=origin, missing="missing" in sample.features)
