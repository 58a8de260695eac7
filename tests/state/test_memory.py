"""model.max_memory: what counts against it, which keys go, and that nothing is held twice."""

import gc
import io
import sys
import tracemalloc
import weakref

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector import Detector
from stream_detector.engine import Engine, ScoredEvents
from stream_detector.errors import UserError
from stream_detector.history.shards import Shards
from stream_detector.pipeline import TopicSource
from stream_detector.state import archive
from stream_detector.state.growing import pages_of, resize, zeros
from stream_detector.state.table import UNLIMITED, KeyLimit, KeyTable
from stream_detector.tuning.trace import TraceRecorder
from tests.pipeline.stream import T0, Stream, normal, settings_of

ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs mremap")


def churn(count, start=0):
    return [{"k": f"pod-{i}", "x": 1} for i in range(start, start + count)]


@pytest.mark.parametrize(
    ("written", "size"), [("1GB", 10**9), ("1.5 GiB", 3 << 29), ("64mb", 64 * 10**6), (9000, 9000)]
)
def test_a_size_has_a_unit_or_is_in_bytes(written, size):
    assert settings_of(model__max_memory=written).model.max_memory == size


@pytest.mark.parametrize("written", ["lots", "2Gi", "0GB", -1, float("inf"), "99EB", [1]])
def test_anything_else_is_not_a_size(written):
    with pytest.raises(UserError, match=r'model.max_memory.*not a size; write one like "500MB"'):
        settings_of(model__max_memory=written)


def test_a_key_that_could_never_fit_is_refused():
    with pytest.raises(UserError, match=r"is 1kB, which has no room for one key: .* takes \d"):
        Detector(["x"], max_memory="1kB")
    with pytest.raises(UserError, match="no room for one key in each of 64 shards"):
        Engine(settings_of(model__max_memory="64kB"), shards=64)


@pytest.mark.parametrize(
    "model",
    [
        {"features": ["a", "b"], "kind": "mixture"},
        {"features": ["a", "b"], "season": "1w"},
        {"features": [f"f{j}" for j in range(256)]},
    ],
    ids=["mixture", "weekly", "wide"],
)
def test_large_keys_are_dropped_at_the_limit(model):
    detector, width = Detector(**model, max_memory="20MB"), len(model["features"])
    engine, count = detector._pipeline.engine, 10_000 // width
    count += 20 * 10**6 // engine.stats().bytes_per_key
    detector.update(np.ones((count, width)), keys=np.arange(count), times=np.arange(count))
    assert 18e6 < engine.memory <= 20e6
    assert sum(array.nbytes for array in engine.export().values()) <= 20e6
    assert set(engine.keys) == set(map(str, range(count - len(engine.keys), count)))


@pytest.mark.parametrize("text", ["h", "h" * 1000, "é" * 100, "語" * 100, "🙂" * 100], ids=len)
def test_the_count_covers_the_text_and_the_index(text):
    gc.collect()
    tracemalloc.start()
    table = KeyTable(UNLIMITED, 2 * 10**6)
    for start in range(0, 30_000, 100):
        keys = [f"{text}{i}" for i in range(start, start + 100)]
        while keys := keys[len(table.admit(keys)) :]:
            table.drop(table.idlest())
    state = table.export(copy=False)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(state["keys"]) > 0
    assert 0.3 * table.limit.memory < held < 1.1 * table.limit.memory


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from([0, 10, 1000])), max_size=120),
    st.integers(1, 40),
    st.sampled_from([3, 1000]),
)
def test_evictions_are_the_same_for_any_batching_and_across_restarts(names, size, max_keys):
    events = [{"k": f"{number}{'-' * length}", "x": 1} for number, length in names]
    limits = {"model__max_memory": "12kB", "model__max_keys": max_keys}
    whole, parts = (Stream(input__key="k", **limits) for _ in range(2))
    evicted = []
    for start in range(0, len(events), size):
        evicted += parts.send(events[start : start + size]).evicted
        assert parts.pipeline.engine.memory <= 12_000
        parts.restart()
    assert evicted == (whole.send(events).evicted if events else [])
    assert parts.pipeline.engine.memory == whole.pipeline.engine.memory


def test_a_key_whose_text_does_not_fit_is_still_scored_alone():
    one_key = Engine(settings_of()).stats().bytes_per_key + 300
    stream = Stream(input__key="k", model__max_memory=one_key)
    result = stream.send([*churn(1), *normal(200, k="k" * 1000)])
    assert (result.evicted, result.scored.status[-1]) == (["pod-0"], "scored")


@pytest.mark.parametrize(("name", "limit"), [("max_keys", 20), ("max_memory", "40kB")])
def test_the_limit_that_applied_is_named(cli, tmp_path, name, limit):
    events = [*normal(300, k="a"), {"k": "a", "x": 900}, *churn(50)]
    (tmp_path / "e.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    options = "--set", f"model.{name}={limit}", "--set", "alerts.mode=incidents"
    _, out, _ = cli("replay", "e.jsonl", "--key", "k", "--features", "x", "--alerts", "a", *options)
    assert f"more than model.{name} = {limit}" in out
    end = orjson.loads((tmp_path / "a").read_bytes().splitlines()[-1])
    assert f"dropped, at model.{name}, " in end["summary"]


def test_a_report_and_a_comparison_hold_one_pass_of_models_at_a_time(cli, tmp_path, monkeypatch):
    tables, most, admit = weakref.WeakSet(), [], KeyTable.admit

    def counted(table, keys):
        tables.add(table)
        most.append(len(tables))
        return admit(table, keys)

    monkeypatch.setattr(KeyTable, "admit", counted)
    (tmp_path / "e.jsonl").write_bytes(b"\n".join(map(orjson.dumps, normal(300, k="a"))))
    (tmp_path / "other.toml").write_text("[model]\nwarmup = 50")
    options = "--key", "k", "--features", "x", "--report", "r.html", "--compare", "other.toml"
    status, out, _ = cli("replay", "e.jsonl", *options)
    assert (status, set(most)) == (0, {1})
    assert "Read 300 events with 1 key" in out


def test_tuning_keeps_nothing_of_keys_that_are_never_scored():
    events = [*churn(500), *normal(150, k="steady"), *churn(500, start=500)]
    for size in (7, len(events)):
        stream = Stream(input__key="k")
        settings = stream.settings
        recorder = TraceRecorder(Shards(settings, TopicSource("t"), settings.threshold.initial))
        for start in range(0, len(events), size):
            recorder.add(None, stream.send(events[start : start + size]))
        trace = recorder.finish()
        assert (trace.keys, len(trace), trace.scored.all()) == (["steady"], 50, True)


def test_state_over_the_limit_opens_whole_and_shrinks_at_the_next_new_key():
    old, new = Stream(input__key="k"), Stream(input__key="k", model__max_memory="100kB")
    old.send(churn(1000))
    engine = new.pipeline.engine
    engine.restore(old.pipeline.engine.export())
    assert not new.send(churn(10)).evicted
    assert len(engine.keys) == 1000
    new.send(churn(1, start=1000))
    assert 90_000 < engine.memory <= 100_000
    assert {"pod-0", "pod-9", "pod-999", "pod-1000"} <= engine.keys
    assert sum(array.nbytes for array in engine.export().values()) <= 100_000


@pytest.mark.parametrize("window", [None, "2s"])
def test_keys_that_are_moved_to_close_up_the_table_go_on_as_they_would_have(window):
    given = {"input__key": "k", "input__time": "t", "input__window": window, "model__warmup": 32}
    crowded, alone = Stream(**given), Stream(**given)
    kept = [event | {"k": f"kept-{i % 5}"} for i, event in enumerate(normal(2000, step=0.2))]
    crowded.send([event | {"t": T0} for event in churn(1000)])
    scores = []
    for stream in (crowded, alone):
        results = [stream.send(kept[:1000])]
        stream.pipeline.apply(KeyLimit(10))
        results += stream.send([{"k": "new", "x": 1, "t": T0 + 200}, *kept[1000:]]), stream.finish()
        scored = ScoredEvents.join([result.scored for result in results])
        entries = zip(scored.keys, scored.times, scored.score, strict=True)
        scores.append({(key, time): score for key, time, score in entries if score > 0})
    assert len(crowded.pipeline.engine.export()["warm"]) == 10
    assert scores[0] == scores[1] != {}


def test_a_model_saved_before_there_was_a_limit_has_none(tmp_path, monkeypatch):
    Detector(["a"]).save(tmp_path / "new.npz")
    with monkeypatch.context() as earlier:
        earlier.setattr(archive, "FORMAT_VERSION", 1)
        Detector(["a"]).save(tmp_path / "old.npz")
    Detector.load(tmp_path / "old.npz").save(tmp_path / "again.npz")
    limits = [
        Detector.load(tmp_path / f"{n}.npz").settings.model.max_memory for n in ("new", "again")
    ]
    assert limits == [10**9, UNLIMITED]


@ON_LINUX
def test_a_large_array_grows_in_place_unless_a_view_is_alive():
    arrays = {"a": zeros((1000, 200), np.dtype(float))}
    arrays["a"][:], pages = 7, pages_of(arrays["a"])
    resize(arrays, "a", 2000)
    assert pages is not None
    assert pages_of(arrays["a"]) is pages
    view = arrays["a"][:5]
    resize(arrays, "a", 3000)
    assert pages_of(arrays["a"]) is not pages
    assert (view == 7).all()
    assert arrays["a"].sum(axis=1).tolist() == [1400] * 1000 + [0] * 2000


@ON_LINUX
@pytest.mark.parametrize("window", [None, "1m"])
@pytest.mark.parametrize("kind", ["auto", "multivariate", "independent", "mixture", "one-class"])
def test_no_stage_keeps_a_view_that_would_make_a_loaded_table_copy_itself(kind, window):
    given = {"model__kind": kind, "input__window": window, "alerts__silence": "1h"}
    old, new = (Stream(input__key="k", input__time="t", **given) for _ in range(2))
    old.send([event | {"t": 1e9} for event in churn(4000)])
    archive.write_archive(file := io.BytesIO(), {}, old.pipeline.engine.export(copy=False))
    state = archive.read_archive(file, "it")[1]
    loaded = {name: pages for name, array in state.items() if (pages := pages_of(array))}
    new.pipeline.engine.restore(state)
    del state
    for start in (4000, 5500):
        new.send([event | {"t": 1e9 + start} for event in churn(1500, start)])
    grown = new.pipeline.engine.export(copy=False)
    assert loaded
    assert all(pages_of(grown[name]) is pages for name, pages in loaded.items())


@ON_LINUX
def test_a_table_shrinks_in_place_and_its_new_rows_are_zeros():
    table = KeyTable(4000)
    table.declare("a", 125)
    table.admit(list(map(str, range(4000))))
    table["a"][:] = np.arange(1, 4001)[:, None]
    pages = pages_of(table["a"])
    table.drop(np.arange(2001))
    assert (table["a"][table.find(["2001", "3999"])] == [[2002], [4000]]).all()
    assert len(pages) == table["a"].nbytes == 1999 * 1000
    table.admit([f"new-{i}" for i in range(1000)])
    assert not table["a"][1999:].any()
