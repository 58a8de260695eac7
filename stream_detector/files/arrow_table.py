"""An Arrow record batch as a table: its types become floats, or what JSON would give."""

from decimal import Decimal
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from stream_detector.arrays import Repeats
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Column, Table
from stream_detector.files import arrow

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

Steps = tuple[str, ...]  # a column, then the members or map keys that lead to a field


def to_table(batch: Any, paths: dict[str, Steps], plan: FieldPlan) -> Table:
    def event(position: int) -> bytes:
        row = zip(batch.schema.names, batch.columns, strict=True)
        return orjson.dumps({name: _value(column[position]) for name, column in row}, default=_text)

    columns = {field: _column(_follow(batch, steps), field, plan) for field, steps in paths.items()}
    return Table(columns, len(batch), event)


def _follow(batch: Any, steps: Steps) -> arrow.Array:
    array = batch[steps[0]]
    for step in steps[1:]:
        in_map = pa.types.is_map(array.type)
        array = pc.map_lookup(array, step, "first") if in_map else pc.struct_field(array, [step])
    return array


def _column(array: arrow.Array, field: str, plan: FieldPlan) -> Column:
    kind, types = array.type, pa.types
    epoch_wanted = field == plan.input.time and not plan.input.time_unit
    if types.is_timestamp(kind) and kind.tz and epoch_wanted:
        return _epoch_seconds(array)
    if types.is_duration(kind):
        return arrow.to_floats(array.view(pa.int64())) / _PER_SECOND[kind.unit]
    if types.is_temporal(kind) or types.is_decimal(kind):
        array = array.cast(pa.string())  # a decimal is then rounded as its digits would be
    number = types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)
    if number and not plan.is_text(field):
        floats = arrow.to_floats(array)
        return arrow.exact(floats, array) if plan.may_be_time(field) else floats
    if isinstance(kind, pa.BaseExtensionType):
        return [value and str(value) for value in array.to_pylist()]
    if types.is_dictionary(kind):  # its dictionary may be the whole row group's
        used = array.indices.dictionary_encode()
        values = array.dictionary.take(used.dictionary)
        return Repeats(*arrow.distinct(pa.DictionaryArray.from_arrays(used.indices, values)))
    return list(array.to_pylist())


def _epoch_seconds(array: arrow.Array) -> Column:
    ticks, per_second = arrow.to_numpy(array, np.int64), _PER_SECOND[array.type.unit]
    seconds = (ticks + 500) // 1000 / 1e6 if per_second > 10**6 else ticks / per_second
    return arrow.where_null(array, np.nan, np.minimum(seconds, 1e11 - 1))


def _value(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(scalar.type):
        return {member.name: _value(scalar[i]) for i, member in enumerate(scalar.type)}
    if pa.types.is_map(scalar.type):
        return {str(pair[0].as_py()): _value(pair[1]) for pair in scalar.values}
    if pa.types.is_nested(scalar.type):
        return list(map(_value, scalar.values))
    if pa.types.is_dictionary(scalar.type):
        return _value(scalar.value)
    if isinstance(scalar, pa.StringScalar | pa.LargeStringScalar):
        return scalar.as_buffer().to_pybytes()  # which may not be UTF-8
    # Python's own types cannot hold nanoseconds.
    return (scalar.cast(pa.string()) if pa.types.is_temporal(scalar.type) else scalar).as_py()


def _text(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
