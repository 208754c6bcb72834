"""What a user may ask of an audit."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

import robfw

MAX_K = 30


class Settings(BaseModel, frozen=True):
    """See `audit` for their meanings."""

    k: int | None = Field(ge=1, le=MAX_K)
    log: str | Sequence[Any] | None
    scale: Literal["within", "mad", "sd", "none"]
    alpha: float | None = Field(ge=0, le=0.5)
    searches: bool
    budget: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**63)
    jobs: int | None = Field(ge=1)

    @classmethod
    def of(cls, **given: Any) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise robfw.InputError(f"{fault['loc'][0]} is {fault['input']!r}: {fault['msg']}") from None
