"""The loops that we are compared with. Each runs in its own process and prints events a second.

All are tuned: batch consume, a fed fetch queue, orjson, no garbage collection, models in a
dict, and no transactions. This file also runs where the detector is not installed.
"""

import gc
import json
import logging
import math
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from typing import Any

import orjson
from confluent_kafka import Consumer, TopicPartition

TUNING = {"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 50}
LONGEST_SECONDS = 8  # a slow peer is timed on what it gets through in this long

Scorer = Callable[[dict[str, Any]], bool]


def river_gaussians(fields: list[str]) -> Scorer:
    from river.proba import Gaussian

    models: dict[str, list[tuple[str, Gaussian]]] = {}

    def score(event: dict[str, Any]) -> bool:
        gaussians = models.get(event["host"])
        if gaussians is None:
            gaussians = models[event["host"]] = [(field, Gaussian()) for field in fields]
        density = 1.0
        for field, gaussian in gaussians:
            value = event[field]
            density *= gaussian(value)
            gaussian.update(value)
        return density < 1e-30

    return score


def river_multivariate(fields: list[str]) -> Scorer:
    from river.proba import MultivariateGaussian

    models: dict[str, MultivariateGaussian] = {}

    def score(event: dict[str, Any]) -> bool:
        model = models.get(event["host"])
        if model is None:
            model = models[event["host"]] = MultivariateGaussian()
        x = {field: event[field] for field in fields}
        flagged = model.n_samples > len(fields) + 1 and model(x) < 1e-30
        model.update(x)
        return flagged

    return score


def random_cut_forest(fields: list[str]) -> Scorer:
    from krcf import RandomCutForest

    options = {"dimensions": len(fields), "shingle_size": 1, "num_trees": 30, "output_after": 8}
    models: dict[str, RandomCutForest] = {}

    def score(event: dict[str, Any]) -> bool:
        forest = models.get(event["host"])
        if forest is None:
            forest = models[event["host"]] = RandomCutForest(options)
        x = [event[field] for field in fields]
        flagged = forest.score(x) > 3
        forest.update(x)
        return flagged

    return score


def poll_loop(job: dict[str, Any], parse: Callable[[bytes], Any], score: Scorer | None) -> float:
    own = {"bootstrap.servers": job["brokers"], "group.id": "peer", "enable.auto.commit": False}
    consumer = Consumer(TUNING | own | {"enable.auto.offset.store": False})
    consumer.assign([TopicPartition(job["topic"], p, 0) for p in range(job["partitions"])])

    def work(events: int, deadline: float) -> int:
        done = 0
        while done < events and time.perf_counter() < deadline:
            messages = consumer.consume(min(2000, events - done), 1)
            done += len(messages)
            for message in messages:
                try:
                    event = parse(message.value())
                except ValueError:
                    continue
                if score:
                    score(event)
        return done

    # Connecting and making the models are left out of its time.
    untimed = work(min(2 * job["keys"], job["events"] // 2), math.inf)
    began = time.perf_counter()
    return work(job["events"] - untimed, began + LONGEST_SECONDS) / (time.perf_counter() - began)


def quix(job: dict[str, Any], score: Scorer, folder: str) -> float:
    from quixstreams import Application

    app = Application(
        job["brokers"],
        consumer_group=f"quix-{uuid.uuid4().hex}",
        auto_offset_reset="earliest",
        consumer_extra_config=TUNING,
        loglevel=None,
        state_dir=folder,
    )
    done, began, rate = 0, 0.0, 0.0

    def handle(event: dict[str, Any]) -> None:
        nonlocal done, began, rate
        score(event)
        done += 1
        if done == 1:
            began = time.perf_counter()
        elif done % 500 == 0 and not rate:
            elapsed = time.perf_counter() - began
            if done + 500 > job["events"] or elapsed > LONGEST_SECONDS:
                rate = done / elapsed
                app.stop()

    app.dataframe(app.topic(job["topic"], value_deserializer="json")).update(handle)
    app.run()
    return rate


def main(name: str, job: dict[str, Any]) -> float:
    logging.disable(logging.WARNING)
    gc.disable()
    runner, _, model = name.partition("+")
    score = globals()[model](job["fields"]) if model else None
    if runner == "poll":
        return poll_loop(job, orjson.loads, score)
    with tempfile.TemporaryDirectory() as folder:
        return quix(job, score, folder)


if __name__ == "__main__":
    print(main(sys.argv[1], json.loads(sys.argv[2])))
