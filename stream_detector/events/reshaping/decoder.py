"""Puts together the steps that the settings ask for."""

from collections.abc import Sequence

from stream_detector.config.input import ALL_MEMBERS, METRIC, SERIES_KIND, VALUE
from stream_detector.events.plan import FieldPlan
from stream_detector.events.reshaping.labels import LabelReader
from stream_detector.events.reshaping.nested import nested_decoder
from stream_detector.events.reshaping.rows import carry_rejections
from stream_detector.events.reshaping.series import SeriesSplitter
from stream_detector.events.table import Column, Decoder, Table


class ReshapingDecoder:
    """Opens input.events, reads objects of labels, and gives each of input.values a row."""

    def __init__(self, plan: FieldPlan, format: Decoder | None = None) -> None:
        """`format` reads records that are not JSON. It need give no field."""
        source, self._format = plan.input, format
        self._labels = {field: LabelReader(field, source) for field in source.label_objects}
        self._series = SeriesSplitter(plan) if source.values else None
        made = {*self._labels, *((METRIC, VALUE, SERIES_KIND) if source.values else ())}
        fields = [field for field in plan.fields if field not in made]
        raw = [field.removesuffix(ALL_MEMBERS) for field in self._labels]
        numeric = plan.numbers_only - made
        if self._series:
            fields += self._series.fields
            raw += self._series.raw_fields
        self._json = nested_decoder(source.events, fields, numeric, raw)

    def decode(self, values: Sequence[bytes]) -> Table:
        if self._format:
            return self.reshape(self._format.decode(values))
        return self._decode_json(values)

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        return self._format.decode_keys(keys) if self._format else keys

    def reshape(self, records: Table) -> Table:
        """Records that have been read from another format."""
        unread = {*records.rejections, *records.empty}
        values = [b"" if i in unread else records.event(i) for i in range(len(records))]
        table = self._decode_json(values)
        carry_rejections(records, table)
        return table

    def _decode_json(self, values: Sequence[bytes]) -> Table:
        table = self._json.decode(values)
        for field, labels in self._labels.items():
            table.columns[field] = labels.read(table.columns[field.removesuffix(ALL_MEMBERS)])
        return self._series.split(table) if self._series else table
