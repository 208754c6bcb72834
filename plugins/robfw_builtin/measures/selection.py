"""Turning a measure from the parameters of interest to others, such as a scale."""

from pydantic import BaseModel, Field

import robfw
from robfw_builtin.problems.divergence import narrowed


class Selection(BaseModel):
    """A setting for a measure."""

    parameters: tuple[str, ...] | None = Field(
        default=None,
        min_length=1,
        description='measure as if the fit had only these, such as ["scale", "scatters"] for its spread',
    )

    def selected(self, fit: robfw.Fit) -> robfw.Fit:
        return fit if self.parameters is None else narrowed(fit, self.parameters)
