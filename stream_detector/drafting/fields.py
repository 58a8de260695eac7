"""What a field holds, and what its name suggests."""

import re
from functools import cached_property

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.drafting.fillers import find_fillers
from stream_detector.events.numbers import to_numbers
from stream_detector.events.table import Column
from stream_detector.events.texts import to_texts

_EXAMPLES = 200
MOSTLY = 0.9
# Those of Beats, Logstash, Debezium and journald.
_COLLECTORS = re.compile(
    r"(@metadata|agent|beat|ecs|prospector)\.|(payload\.)?source\.(pos|lsn|scn|xmin|ord)$"
    r"|__(?!name__)|_[A-Z]"
)


class Field:
    """One column of the sample, with the words of its name and its values in several forms."""

    def __init__(self, name: str, column: Column) -> None:
        self.name, self.column = name, column
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2])
        self.words: list[str] = re.findall(r"[a-z]+", spaced.lower())

    def ends_in(self, words: str) -> bool:
        """The last word says what a field is: `request_id` is an id, and `id_count` is not."""
        return bool(self.words) and self.words[-1] in words.split()

    @property
    def is_collectors(self) -> bool:
        """Whether a log shipper or a connector added it, to say how it came by the event."""
        return bool(_COLLECTORS.match(self.name))

    @cached_property
    def examples(self) -> Column:
        """A few values that are not missing, from all over the sample."""
        column = self.column
        if isinstance(column, np.ndarray):
            column = column[~np.isnan(column)]
        else:
            column = [value for value in column if value is not None and value != ""]
        return column[:: 1 + len(column) // _EXAMPLES]

    @cached_property
    def is_number(self) -> bool:
        numbers, others = to_numbers(self.examples)
        found = int(np.isfinite(numbers).sum())
        return found > 0 and found >= MOSTLY * (found + len(others))

    @cached_property
    def _as_written(self) -> Floats:
        return to_numbers(self.column)[0]

    @cached_property
    def fillers(self) -> list[float]:
        return find_fillers(self._as_written)

    @cached_property
    def numbers(self) -> Floats:
        """NaN where there is none, or a filler."""
        numbers = self._as_written
        return np.where(np.isfinite(numbers) & ~np.isin(numbers, self.fillers), numbers, np.nan)

    @cached_property
    def present(self) -> Floats:
        return self.numbers[~np.isnan(self.numbers)]

    @cached_property
    def is_whole(self) -> bool:
        return self.is_number and not (self.present % 1).any()

    @cached_property
    def codes(self) -> Ints:
        """A number for each different value, and 0 where it is missing."""
        texts = to_texts(self.column)
        index = {text: code for code, text in enumerate(dict.fromkeys(["", *texts]))}
        return np.fromiter(map(index.__getitem__, texts), np.int64, len(texts))


def ranks(values: Floats) -> Floats:
    """From 0 to 1, with ties at their middle. NaN stays NaN."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles = (np.cumsum(counts) - counts / 2) / max(1, np.isfinite(values).sum())
    return np.where(np.isnan(values), np.nan, middles[which])


def by_key(keys: Ints) -> list[Ints]:
    """The positions of each key's events, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def steps_within(keys: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Each value that has one before it in its key, and that one."""
    order = np.argsort(keys, kind="stable")
    order = order[~np.isnan(values[order])]
    same = np.diff(keys[order]) == 0
    return values[order][1:][same], values[order][:-1][same]
