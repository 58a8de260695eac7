"""Records that hold many events, on a real broker and in other formats."""

import csv

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.kafka.helpers import START_MS, Topic

SOURCE = "events=metrics", "metric=name", "values=fields.*", "key=tags.*", "time=ts"
SETTINGS = [word for each in SOURCE for word in ("--set", f"input.{each}")]
FAULTS = 200, 350


def batches():
    noise = np.random.default_rng(0).uniform(-1, 1, (400, 2, 2)).round(3)
    noise[FAULTS, 1, 0] = 90
    return [
        {
            "ts": START_MS + 10_000 * i,
            "metrics": [
                {"name": "cpu", "tags": {"host": f"h{h}"}, "fields": {"load": load, "temp": temp}}
                for h, (load, temp) in enumerate(hosts)
            ],
        }
        for i, hosts in enumerate(noise.tolist())
    ]


def test_each_event_of_a_batch_is_scored_once_and_can_be_labelled(brokers, cli, run_to_end):
    topic, records = Topic(brokers, partitions=1), batches()
    records[300]["metrics"] += [7, {"name": "cpu"}]
    where = "--brokers", brokers, "--topic", topic.name
    options = *where, *SETTINGS, "--set", "kafka.start=earliest", "--set", "metrics.listen="
    for part in (records[:250], records[250:]):
        topic.produce(part)
        run_to_end(options)
    alerts = topic.alerts()
    assert [alert["id"] for alert in alerts] == [f"{topic.name}:0:{row}.2" for row in FAULTS]
    assert alerts[0]["key"] == {"metric": "cpu.load", "tags.host": "h1"}
    assert [letter.value() for letter in topic.dead_letters()] == [orjson.dumps(records[300])]
    assert (
        list(map(orjson.loads, cli("replay", *options, "--alerts", "-")[1].splitlines())) == alerts
    )
    assert cli("label", f"{topic.name}:0:399.3", "true", *where)[0] == 0
    assert cli("label", f"{topic.name}:0:400.3", "true", *where)[0] == 2
    assert ": normal. " in cli("inspect", "cpu.load|{host=h1}", *options)[1]


@pytest.mark.parametrize("name", ["in.parquet", "in.csv"])
def test_lists_in_parquet_and_json_text_in_csv_are_opened_too(cli, tmp_path, name):
    records = batches()
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), tmp_path / name)
    else:
        with (tmp_path / name).open("w", newline="") as file:
            rows = ((each["ts"], orjson.dumps(each["metrics"]).decode()) for each in records)
            csv.writer(file).writerows([("ts", "metrics"), *rows])
    status, out, err = cli("replay", name, *SETTINGS, "--alerts", "-")
    assert status == 0, err
    assert [orjson.loads(line)["id"] for line in out.splitlines()] == [
        f"{name}:{r}.2" for r in FAULTS
    ]
