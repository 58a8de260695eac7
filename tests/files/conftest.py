from pathlib import Path
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from stream_detector.config import build_settings
from stream_detector.events.extract import Extractor
from stream_detector.files import read_files, text


@pytest.fixture(params=[200, 1 << 20], ids=["small blocks", "one block"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", request.param)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads a file with this content, and gives what the pipeline would take from it."""
    monkeypatch.chdir(tmp_path)

    def run(content, **source):
        path = content if isinstance(content, Path) else Path("data")
        if path is not content:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings = build_settings({"input": {"features": "x"} | source})
        found = SimpleNamespace(rows=[], faults={}, offsets=[], events=[], values=[])
        for records in read_files([path], settings):
            events = Extractor(settings).extract(records)
            for at in np.flatnonzero(events.used).tolist():
                values = [None if x != x else x for x in events.values[at].tolist()]
                found.rows.append((events.keys[at], float(events.times[at]), *values))
                found.values.append(values[0])
                found.offsets.append(int(records.offsets[at]))
                found.events.append(orjson.loads(records.table.event(at)))
            for at, fault in events.rejections.items():
                found.faults[records.batch.place(at)] = f"{fault.reason}: {fault.detail}"
        return found

    return run
