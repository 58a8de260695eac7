"""Which fields are read, and as what. Every decoder and file reader works from this one plan."""

from collections.abc import Iterable
from typing import NamedTuple

from stream_detector.config import Settings
from stream_detector.config.input import InputSettings
from stream_detector.config.values import TEXT_OPERATORS


class FieldPlan(NamedTuple):
    """The fields to read. With none named, a file's reader gives every field that it finds."""

    input: InputSettings
    fields: dict[str, str]  # for each, the setting that names it
    numbers: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()  # those whose spelling matters, as it does in a key
    numbers_only: frozenset[str] = frozenset()  # those of which nothing but a float is needed
    whole_events: bool = False  # whether alerts will quote them

    def is_text(self, field: str) -> bool:
        return field in self.texts and field not in self.numbers

    def may_be_time(self, field: str) -> bool:
        return field == self.input.time or not self.fields


def plan_fields(settings: Settings, extra_fields: Iterable[str] = ()) -> FieldPlan:
    """The plan for these settings. `extra_fields`, such as a label, are read as they are."""
    source, measures = settings.input, settings.measures
    extra = dict.fromkeys(extra_fields, "the command")
    fields = {condition.field: "input.where" for condition in source.where}
    fields |= dict.fromkeys(source.key, "input.key")
    if source.time:
        fields[source.time] = "input.time"
    verbatim = {*fields, *extra}  # a float could not stand for these
    numbers, texts = {source.time} if source.time else set(), set(source.key)
    if source.time_of_day:
        fields[source.time_of_day] = "input.time_of_day"
        verbatim.add(source.time_of_day)
        texts.add(source.time_of_day)
    if source.id:
        fields.setdefault(source.id, "input.id")
        verbatim.add(source.id)
        texts.add(source.id)
    conditions = list(source.where)
    for name, field, where, aggregate in measures:
        if field:
            plain = "input.features" if name in source.features else "divide_by"
            plain = "input.values" if source.values else plain
            fields.setdefault(field, plain if field == name else f"feature.{name}.field")
            (verbatim if aggregate == "count" else numbers).add(field)
        for condition in where:
            fields.setdefault(condition.field, f"feature.{name}.where")
        conditions += where
    for field, comparisons in conditions:
        verbatim.add(field)
        for comparison in comparisons:
            (texts if comparison.operator in TEXT_OPERATORS else numbers).add(field)
    return FieldPlan(
        source,
        fields=extra | fields,
        numbers=frozenset(numbers),
        texts=frozenset(texts),
        numbers_only=frozenset(numbers - verbatim),
        whole_events=settings.alerts.include_event and not source.window,
    )
