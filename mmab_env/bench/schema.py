"""The base of the pydantic models of suites and manifests, and the translation of their errors."""

import hashlib
import json
import math
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mmab_env.support.validation import (
    InputError,
    format_suggestion,
    make_argument_error,
    validate_boolean,
    validate_integer,
    validate_real,
)

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def validate_text(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()) or CONTROL_CHARACTER.search(value):
        raise make_argument_error(name, "non-empty text on one line", value)
    return value


def compute_digest(data: Any) -> str:
    """Return a hash of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def make_integer_validator(low: int = 0, high: float = math.inf) -> BeforeValidator:
    """Accept what `simulate` accepts: 1e6 is an integer, and `true` and "1" are not."""
    return BeforeValidator(lambda value, info: validate_integer(info.field_name, value, low, high))


Text = Annotated[str, BeforeValidator(lambda value, info: validate_text(info.field_name, value))]
Boolean = Annotated[bool, BeforeValidator(lambda value, info: validate_boolean(info.field_name, value))]
Probability = Annotated[float, BeforeValidator(lambda value, info: validate_real(info.field_name, value, 0, 1))]
PositiveInteger = Annotated[int, make_integer_validator(1)]


class Model(BaseModel):
    """A table that rejects unknown keys."""

    # Most commands validate only some of the models.
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def list_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        keys = cls.list_keys()
        for key in table if isinstance(table, Mapping) else ():
            if key not in keys:
                raise InputError(
                    f"unknown key {key!r}{format_suggestion(str(key), keys)}; the keys are {', '.join(keys)}"
                )
        return table

    @classmethod
    def parse(cls, table: Any) -> Self:
        """Validate `table`, and raise its first error as an `InputError`."""
        try:
            return cls.model_validate(table)
        except ValidationError as errors:
            error = errors.errors()[0]
        location = ".".join(map(str, error["loc"]))
        if error["type"] == "missing":
            raise InputError(f"the key {location} is required")
        if error["type"] != "value_error":
            raise InputError(f"{location or 'the table'} is {reprlib.repr(error['input'])}: {error['msg']}")
        message = str(error["ctx"]["error"])
        raise InputError(message if message.startswith(location) else f"in {location}: {message}")
