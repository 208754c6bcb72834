"""A mixture's settings, and what follows from them alone."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

import robfw
from robfw_builtin.estimators.model_based.covariances import Covariance
from robfw_builtin.estimators.model_based.criteria import Criterion
from robfw_builtin.estimators.model_based.families import Family, FamilyName, usual_corner
from robfw_builtin.settings import Effort, Positive

_CONSTRAINTS = ("min_scale", "max_cluster_scale", "min_scale_ratio")
_USUAL_MAX_NOISE = 0.5  # as in Coretto and Hennig (2016): the clusters must be the majority
_CONTAMINATED_QUANTILE = 0.999  # on clean rows the two parts are alike, and either may be the likelier


class MixtureSettings(robfw.Estimator):
    k: Annotated[int, Field(ge=1)] | Criterion = Field(
        default="bic", description='the number of components, or "bic", "aic" or "icl" to choose it'
    )
    max_k: int | None = Field(
        default=None,
        ge=1,
        description="the most that a criterion may choose, with no limit if unset; if it would choose "
        "more, the fit warns and sets `limited_by_max_k`",
    )
    family: FamilyName = Field(default="normal", description='"normal", "t", "huber" or "contaminated"')
    df: Positive | Literal["auto"] | None = Field(
        default=None, description="the t's degrees of freedom, or \"auto\" to estimate each component's"
    )
    corner: Positive | None = Field(
        default=None,
        description="the Mahalanobis distance at which Huber's density turns from Normal to exponential; "
        "if unset, 1.345 in one column, and in more the radius that holds as much of a Normal",
    )
    outlier_quantile: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="label -1 a row whose squared distance from its component is beyond this quantile of "
        "chi-squared, such as 0.95; the parameters do not change",
    )
    covariance: Covariance | Literal["auto"] | None = Field(
        default=None,
        description='"full"; "tied", one scatter for all components; "diagonal"; "tied_diagonal"; '
        '"spherical", a multiple of the identity for each; or "auto" to choose. If unset, '
        "full unless the rows are few",
    )
    noise: Literal["none", "range", "improper"] = Field(
        default="none",
        description='"none"; "range", whose density is one over the volume of the data\'s box; or '
        '"improper", whose density is `noise_density` everywhere',
    )
    noise_density: Annotated[float, Field(gt=0, allow_inf_nan=False)] | Literal["auto", "otrimle"] | None = (
        Field(default=None, description='of improper noise, or "auto" or "otrimle"; if unset, from the data')
    )
    max_noise: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="a cap on the rows' mean probability of being noise; if unset, 0.5 with "
        '`min_scale_ratio` or "otrimle", and otherwise none',
    )
    min_scale: Positive | tuple[Positive, ...] | None = Field(
        default=None,
        description="a floor on the scales, which are the roots of the scatters' eigenvalues; a list "
        "gives each column its own unit; if unset, from the data",
    )
    max_scale_factor: Annotated[Positive, Field(ge=1)] | None = Field(
        default=None, description="a ceiling on the scales, as a multiple of `min_scale`"
    )
    max_cluster_scale: Positive | None = Field(
        default=None,
        description="in place of `min_scale`, the widest scale that a cluster may have, which gives the "
        "floor and the noise density",
    )
    min_scale_ratio: float | None = Field(
        default=None, ge=1e-6, le=1, description="in place of a floor, the least ratio of any two scales"
    )
    effort: Effort = 1.0

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if len(given := [name for name in _CONSTRAINTS if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each bound the scales. Keep one.")
        if self.family == "t" and self.df is None:
            raise ValueError('family = "t" needs df: a number, or "auto"')
        if self.max_scale_factor is not None and self.min_scale is None:
            raise ValueError("max_scale_factor is a multiple of min_scale, so it needs that")
        if self.min_scale_ratio is not None and isinstance(self.k, str) and self.max_k is None:
            raise ValueError(
                "the likelihood is unbounded under min_scale_ratio with no limit on k: every row can have a "
                "shrinking component of its own (Hennig 2004, Lemma A.1). Set max_k, or use min_scale."
            )
        return self

    @model_validator(mode="after")
    def _check_unused(self) -> Self:
        """A setting with no effect is refused, unless its subject is stated, as it is when varied."""
        for setting, subject, is_used in (
            ("df", "family", self.family == "t"),
            ("corner", "family", self.family == "huber"),
            ("noise_density", "noise", self.noise == "improper"),
            ("max_noise", "noise", self.noise != "none"),
        ):
            if getattr(self, setting) is not None and not is_used and subject not in self.model_fields_set:
                raise ValueError(f'{setting} has no effect while {subject} is "{getattr(self, subject)}"')
        return self

    def component_family(self, columns: int) -> Family:
        if self.family == "huber":
            return Family("huber", self.corner or usual_corner(columns), columns)
        is_given = self.family == "t" and isinstance(self.df, float)
        return Family(self.family, float(self.df or 0) if is_given else 0.0, columns)

    def tunes_itself(self) -> bool:
        """Whether no floor, ratio or density is given. With any of them it is the paper's estimator."""
        has_density = self.noise == "improper" and self.noise_density not in (None, "auto")
        return not has_density and not self.has_constraint()

    def has_constraint(self) -> bool:
        return any(getattr(self, name) is not None for name in _CONSTRAINTS)

    def flagging_quantile(self) -> float | None:
        return self.outlier_quantile or (_CONTAMINATED_QUANTILE if self.family == "contaminated" else None)

    def noise_cap(self) -> float:
        """The greatest mean probability of noise, which is 1 if there is no cap."""
        if self.noise == "none":
            return 1.0
        is_otrimle = self.noise == "improper" and self.noise_density == "otrimle"
        return self.max_noise or (_USUAL_MAX_NOISE if self.min_scale_ratio or is_otrimle else 1.0)

    def estimates_df(self) -> bool:
        return self.family == "t" and self.df == "auto"
