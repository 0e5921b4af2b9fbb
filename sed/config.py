"""The base class of all serializable settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from sed.errors import SedError


class Config(BaseModel):
    """Immutable settings that reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, source: object) -> Self:
        """Validate `values`. Raises `SedError`, prefixed with `source`, that lists every invalid setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = []
            for detail in error.errors():
                text = "no such setting" if detail["type"] == "extra_forbidden" else detail["msg"]
                location = ".".join(map(str, detail["loc"]))
                messages.append((f"{location}: " if location else "") + text.removeprefix("Value error, "))
            raise SedError(f"{source}: {'; '.join(messages)}") from None

    @classmethod
    def from_config(cls, config: BaseModel) -> Self:
        """Return this class's fields of `config`, an instance of a subclass."""
        return cls(**{name: getattr(config, name) for name in cls.model_fields})

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.parse({**dict(self), **changes}, source="settings")
