"""Where metrics are served, and which keys get series of their own."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from stream_detector.config.values import Duration, Section, parse_names

MAX_LISTED_KEYS = 100


def _parse_keys(value: object) -> object:
    value = parse_names(value)
    keys = value if isinstance(value, list | tuple) else [value]
    return [str(key).lower() if isinstance(key, int) else key for key in keys]


class MetricsSettings(Section):
    """The [metrics] table."""

    listen: str = "127.0.0.1:9464"
    keys: Annotated[tuple[str, ...], BeforeValidator(_parse_keys)] = Field(
        default=(), max_length=MAX_LISTED_KEYS
    )
    max_keys: int = Field(default=100, ge=0, le=10_000)
    stuck_after: Duration = Field(default=120.0, gt=0)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        written = re.fullmatch(r".+:(\d{1,5})", address)
        if address and not (written and int(written[1]) < 65_536):
            raise ValueError('write a host and a port, such as "127.0.0.1:9464", or "" for none')
        return address

    def listed_keys(self, fields: Sequence[str]) -> list[list[str]]:
        """The parts of each of `keys`, given input.key."""
        listed = [key.split("|", len(fields) - 1) for key in self.keys]
        for key, parts in zip(self.keys, listed, strict=True):
            if len(parts) != len(fields):
                form = f"write it as {'|'.join(fields)}" if fields else "input.key is not set"
                raise ValueError(f'metrics.keys lists "{key}", but {form}')
        return listed
