import numpy as np
import pytest

from stream_detector.config.model import ModelSettings
from stream_detector.errors import UserError
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.state.table import KeyTable
from tests.pipeline.stream import Stream, normal


def table_with(**widths):
    table = KeyTable(10)
    for name, width in widths.items():
        table.declare(name, width)
    table.admit(["k"])
    return table


def test_a_name_is_declared_once():
    table = table_with(a=1)
    with pytest.raises(ValueError, match="declared twice"):
        table.declare("a", 1)
    with pytest.raises(ValueError, match="declared twice"):
        table.declare_shared("a", np.zeros(1))


def test_a_scope_makes_room_for_a_second_model_of_one_kind():
    table = KeyTable(10)
    GaussianModel(ModelSettings(), 2, table)
    GaussianModel(ModelSettings(), 3, table.scope("inner"))
    state = table.export()
    assert (state["gaussian.factor"].shape, state["inner.gaussian.factor"].shape) == (
        (0, 3),
        (0, 6),
    )


def test_an_array_that_was_not_stored_starts_as_zeros():
    old, new = table_with(a=2), table_with(a=2, b=1)
    old["a"][:], new["b"][:] = 7, 7
    new.restore(old.export())
    assert (new["a"].tolist(), new["b"].tolist()) == ([[7, 7]], [[0]])


@pytest.mark.parametrize("widths", [{"renamed": 1}, {"a": 2}])
def test_a_stored_array_with_no_place_is_refused(widths):
    with pytest.raises(UserError, match='an array, "a", that does not fit'):
        table_with(**widths).restore(table_with(a=1).export())


@pytest.mark.parametrize(("before", "after"), [("1m", None), (None, "1m")])
def test_silence_may_be_turned_on_or_off_and_the_models_stay(before, after):
    old, new = (Stream(input__time="t", alerts__silence=limit) for limit in (before, after))
    old.send(normal(200))
    new.pipeline.engine.restore(old.pipeline.engine.export())
    assert new.send(normal(1, start=200)).scored.status.tolist() == ["scored"]
