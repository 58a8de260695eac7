"""A table's columns as numbers or text, and the records that pass a `where`."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from stream_detector.arrays import Flags, Floats
from stream_detector.config.input import ALL_MEMBERS, RECORD_KEY
from stream_detector.config.values import Condition, Scalar
from stream_detector.events.numbers import to_numbers
from stream_detector.events.table import Column, Records
from stream_detector.events.texts import NO_LABELS, to_text, to_texts
from stream_detector.patterns import matcher

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NEGATED = {"==": "!=", "~": "!~"}


class Columns:
    """The fields of some records. Each is converted once, however many settings use it."""

    def __init__(self, records: Records) -> None:
        self.size = len(records.table)
        self._records = records
        self._numbers: dict[str, tuple[Floats, list[int]]] = {}
        self._texts: dict[str, Sequence[str]] = {}

    def raw(self, field: str) -> Column:
        if field == RECORD_KEY and self._records.keys is not None:
            return self._records.keys
        return self._records.table.columns[field]

    def numbers(self, field: str) -> tuple[Floats, list[int]]:
        if field not in self._numbers:
            self._numbers[field] = to_numbers(self.raw(field))
        return self._numbers[field]

    def texts(self, field: str) -> Sequence[str]:
        if field not in self._texts:
            column = self.raw(field)
            if field.endswith(ALL_MEMBERS) and None in column:
                column = [NO_LABELS if labels is None else labels for labels in column]
            self._texts[field] = to_texts(column)
        return self._texts[field]

    def present(self, field: str) -> Flags:
        numbers, not_numbers = self.numbers(field)
        present = ~np.isnan(numbers)
        present[not_numbers] = True
        return present

    def matching(self, where: Sequence[Condition]) -> Flags:
        """The records that pass every condition."""
        return reduce(operator.and_, map(self._passing, where), np.ones(self.size, np.bool_))

    def _passing(self, condition: Condition) -> Flags:
        field, comparisons = condition
        bounds = [(test, float(operand)) for test, operand in comparisons if test in _ORDERINGS]
        passing = [_in_bounds(self.numbers(field)[0], bounds)] if bounds else []
        barred = np.zeros(self.size, np.bool_)
        for test, find in (("==", self._among), ("~", self._like)):
            if wanted := [operand for each, operand in comparisons if each == test]:
                passing.append(find(field, wanted))
            if unwanted := [operand for each, operand in comparisons if each == _NEGATED[test]]:
                barred |= find(field, unwanted)
        return reduce(operator.or_, passing) & ~barred if passing else ~barred

    def _like(self, field: str, patterns: Sequence[Scalar]) -> Flags:
        matches, texts = matcher(map(str, patterns)), self.texts(field)
        return _flag(set(filter(matches, set(texts) - {""})), texts)

    def _among(self, field: str, values: Sequence[Scalar]) -> Flags:
        texts = set(map(to_text, values))
        for word in texts & {"true", "false"}:  # as spreadsheets and Python write them
            texts |= {word.upper(), word.title()}
        return _flag(texts, self.texts(field))


def _flag(wanted: set[str], texts: Sequence[str]) -> Flags:
    return np.frombuffer(bytearray(map(wanted.__contains__, texts)), np.bool_)


def _in_bounds(numbers: Floats, bounds: Sequence[tuple[str, float]]) -> Flags:
    # [">= 400", "< 500"] is what lies between; ["< 200", ">= 500"] is what lies outside.
    lower = max((limit for test, limit in bounds if ">" in test), default=-np.inf)
    upper = min((limit for test, limit in bounds if "<" in test), default=np.inf)
    # Bounds that meet are a range too, except "< 500" with "> 500", which is all but 500.
    between = lower < upper or (lower == upper and not {("<", upper), (">", lower)} <= set(bounds))
    passes = (_ORDERINGS[test](numbers, limit) for test, limit in bounds)
    flags: Flags = reduce(operator.and_ if between else operator.or_, passes)
    return flags
