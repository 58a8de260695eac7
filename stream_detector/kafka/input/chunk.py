"""Kafka records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_detector.arrays import Ints
from stream_detector.events.table import Decoder, Records


@dataclass(slots=True)
class Chunk:
    values: Sequence[bytes]
    keys: Sequence[bytes | None]  # empty unless the settings use them
    partitions: Ints
    offsets: Ints
    timestamps: Ints  # in milliseconds; negative for none

    def __len__(self) -> int:
        return len(self.values)

    def decode(self, decoder: Decoder) -> Records:
        seconds = np.where(self.timestamps < 0, np.nan, self.timestamps / 1000)
        keys = decoder.decode_keys(self.keys) if self.keys else None
        return Records(decoder.decode(self.values), self.partitions, self.offsets, seconds, keys)
