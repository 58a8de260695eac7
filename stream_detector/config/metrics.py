"""The [metrics] table."""

import re

from pydantic import field_validator

from stream_detector.config.values import Section


class MetricsSettings(Section):
    listen: str = "127.0.0.1:9464"

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        written = re.fullmatch(r".+:(\d{1,5})", address)
        if address and not (written and int(written[1]) < 65_536):
            raise ValueError('write a host and a port, such as "127.0.0.1:9464", or "" for none')
        return address
