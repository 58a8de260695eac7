"""Events a second through `run`, with exactly-once and snapshots on."""

import gc
from dataclasses import replace
from functools import partial

from scripts.benchmarks.contest import GAUSSIAN, Bench, header, ours, peer, peer_job, ratio, row
from scripts.benchmarks.encodings import deserializer, loopback_registry, serializer
from scripts.benchmarks.peers import poll_loop
from scripts.benchmarks.workloads import Workload, loaded_topic

PLAIN = Workload()
RIVER = "poll+river_gaussians"
# For a million keys, neither River's models nor `auto` with its snapshot fit in 24 GB.
_KEYS_THAT_ANY_MODEL_FITS = 100_000
CELLS = {
    "Plain": PLAIN,
    "1 feature": replace(PLAIN, features=1),
    "32 features": replace(PLAIN, features=32, events=1_200_000),
    "128 features": replace(PLAIN, features=128, keys=100, events=360_000),
    "1 key": replace(PLAIN, keys=1),
    "100,000 keys": replace(PLAIN, keys=100_000, events=6_000_000),
    # As many events as come between two snapshots, since the run ends with one.
    "1,000,000 keys, `multivariate`": replace(PLAIN, keys=1_000_000, events=30_000_000),
    "100-byte events (5 features)": replace(PLAIN, features=5),
    "2 KB events": replace(PLAIN, padding=1900, events=900_000),
    "1 partition": replace(PLAIN, partitions=1),
    "48 partitions": replace(PLAIN, partitions=48),
    "A tenth alert": replace(PLAIN, alerting=0.1, events=1_800_000),
    "A tenth malformed": replace(PLAIN, malformed=0.1, events=1_800_000),
}


def peers(bench: Bench) -> None:
    workload = bench.sized(replace(PLAIN, events=6_000_000))
    with loaded_topic(bench.brokers, workload) as topic:
        rates = bench.race(
            {
                "stream-detector": ours(topic, workload),
                "stream-detector, `multivariate`": ours(topic, workload, GAUSSIAN),
                "stream-detector, partition shards": ours(
                    topic, workload, "input.sharding=partition"
                ),
                "stream-detector, if it decoded with orjson": ours(
                    topic, workload, variant="with_orjson"
                ),
                "Consume and parse only": peer(topic, workload, "poll"),
                "Poll loop, River's Gaussians": peer(topic, workload, RIVER),
                "Quix Streams, River's Gaussians": peer(topic, workload, "quix+river_gaussians"),
                "Quix Streams, River's multivariate Gaussian": peer(
                    topic, workload, "quix+river_multivariate"
                ),
                "Poll loop, Random Cut Forest (krcf)": peer(
                    topic, workload, "poll+random_cut_forest"
                ),
            }
        )
    header("Peers", "Loop", "Thousand events/s", "Ours ÷ it")
    for name, rate in rates.items():
        row(name, rate, ratio(rates["stream-detector"], rate))


def shapes(bench: Bench) -> None:
    workload = bench.sized(PLAIN)
    nested = replace(workload, nested=True)
    transforms = ["transform=log", "transform=asinh", "transform=diff", "divide_by=f0"]
    aggregates = ["aggregate=p99", "aggregate=count", "aggregate=max", "aggregate=sum"]
    with (
        loaded_topic(bench.brokers, workload) as topic,
        loaded_topic(bench.brokers, nested) as deep,
    ):
        plain = partial(ours, topic, workload)
        rates = bench.race(
            {
                "Plain": plain(),
                "Nested fields": ours(deep, nested),
                "Two filters": plain('input.where={host="!= host-0", f0="> 30"}'),
                "log, asinh, diff and a ratio": plain(
                    *(f"feature.f{j}.{t}" for j, t in enumerate(transforms))
                ),
                "A time field, and silence": plain("input.time=ts", "alerts.silence=10m"),
                "Windows of a minute, with a p99": plain(
                    "input.window=1m", *(f"feature.f{j}.{a}" for j, a in enumerate(aggregates))
                ),
                "multivariate": plain(GAUSSIAN),
                "independent": plain("model.kind=independent"),
                **{
                    f"{name}.toml": plain(preset=name) for name in ("metrics", "sensors", "records")
                },
                "one-class": ours(topic, workload, "model.kind=one-class"),
            },
            rounds=1,
        )
    header("Settings", "Setting", "Thousand events/s", "÷ plain")
    for name, rate in rates.items():
        row(name, rate, ratio(rate, rates["Plain"]))


def formats(bench: Bench) -> None:
    workload = bench.sized(replace(PLAIN, events=1_500_000))
    example = next(workload.generate())
    header("Formats", "Format", "Thousand events/s", "Consume and deserialize", "Ratio")
    for name in ("avro", "protobuf", "json"):
        with (
            loopback_registry() as registry,
            loaded_topic(
                bench.brokers, workload, serializer(name, registry, "t", example)
            ) as topic,
        ):
            settings = f"input.format={name}", f"input.registry.url={registry.url}"
            parse = deserializer(name, registry, "t", example)
            gc.disable()
            rates = bench.race(
                {
                    "ours": ours(topic, workload, *settings),
                    "bare": partial(poll_loop, peer_job(topic, workload), parse, None),
                },
                rounds=1,
            )
            gc.enable()
        row(name, *rates.values(), ratio(*rates.values()))


def matrix(bench: Bench) -> None:
    """The plain workload, with one thing changed at a time."""
    columns = "Topic shard", "Partition shards", "Parse only", "River loop", "÷ parse", "÷ River"
    header("Workloads, in thousands of events a second", "Workload", *columns)
    for name, workload in CELLS.items():
        workload = bench.sized(workload)
        fits = workload.keys <= _KEYS_THAT_ANY_MODEL_FITS
        model = [] if fits else [GAUSSIAN]
        with loaded_topic(bench.brokers, workload) as topic:
            contenders = {
                "topic": ours(topic, workload, *model),
                "partition": ours(topic, workload, *model, "input.sharding=partition"),
                "parse": peer(topic, workload, "poll"),
            }
            if fits:
                contenders["river"] = peer(topic, workload, RIVER)
            rates = bench.race(contenders, rounds=3 if workload.events < 10_000_000 else 1)
        slower, river = min(rates["topic"], rates["partition"]), rates.pop("river", None)
        ratios = ratio(slower, rates["parse"]), ratio(slower, river) if river else ""
        row(name, *rates.values(), river or "", *ratios)
