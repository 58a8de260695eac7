"""Names for where an event is stored. Alert ids are made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol


class Source(Protocol):
    def id(self, partition: int, offset: int) -> str: ...

    def describe(self, partition: int, offset: int) -> dict[str, object]: ...


@dataclass(frozen=True)
class TopicSource:
    topic: str
    generation: int = 1  # rises when the topic is deleted and made again, as offsets then repeat

    @cached_property
    def _name(self) -> str:
        return f"{self.topic}~{self.generation}" if self.generation > 1 else self.topic

    def id(self, partition: int, offset: int) -> str:
        return f"{self._name}:{partition}:{offset}"

    def describe(self, partition: int, offset: int) -> dict[str, object]:
        return {"topic": self.topic, "partition": partition, "offset": offset}


@dataclass(frozen=True)
class FileSource:
    names: Sequence[str]

    def id(self, partition: int, offset: int) -> str:
        return f"{self.names[partition]}:{offset}"

    def describe(self, partition: int, offset: int) -> dict[str, object]:
        return {"file": self.names[partition], "row": offset}
