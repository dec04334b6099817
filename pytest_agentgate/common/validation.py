"""Validation of what users write, with errors that name the place and the remedy."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from pytest_agentgate.common.errors import UsageError, suggestion

T = TypeVar("T")

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Whole = Annotated[int, Field(ge=0)]
# For a word from a closed set: `Tool execution` is `tool_execution`.
AnyCase = BeforeValidator(
    lambda word: "_".join(word.lower().replace("-", " ").split()) if isinstance(word, str) else word
)
OneOrMany = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Spec(BaseModel):
    """Something that a user writes by hand. Unknown keys are refused."""

    model_config: ClassVar[ConfigDict] = ConfigDict(
        extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}; {suggestion(key, known)}")
        return data

    @classmethod
    def parse(cls, data: Any, where: str) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise UsageError(f"{where}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """One line per problem, without the values: a setting may hold a key."""
    problems = []
    for problem in error.errors(include_url=False)[:5]:
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place.lstrip('.')}: {message}" if place else message)
    return "; ".join(problems)
