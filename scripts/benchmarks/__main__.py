"""Runs benchmark suites, on a broker of its own unless it is given one."""

import argparse
import os
import subprocess
import tempfile

from scripts.benchmarks import in_memory, live, memory, models, offline, throughput
from scripts.benchmarks.contest import ROOT, Bench

SUITES = {
    suite.__name__: suite
    for suite in (
        *(throughput.peers, throughput.shapes, throughput.formats, throughput.matrix),
        *(live.latency, live.storm, live.failover, live.snapshots, live.scaling, memory.memory),
        *(in_memory.python, in_memory.startup, models.models),
        *(offline.files, offline.lengths, offline.tuning, offline.history),
    )
}


def main() -> None:
    epilog = "scripts/benchmark quality FOLDER measures how well the models detect."
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__, epilog=epilog)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--quick", action="store_true", help="fewer events, and one round")
    parser.add_argument("--brokers")
    given = parser.parse_args()
    if unknown := set(given.suites) - SUITES.keys():
        parser.error(f"no such suite: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        kafka, environment = ROOT / "scripts/kafka", os.environ | {"KAFKA_DIR": folder}
        try:
            brokers = (
                given.brokers
                or subprocess.check_output([kafka, "start"], env=environment, text=True).split()[-1]
            )
            for name in given.suites or SUITES:
                SUITES[name](Bench(brokers, given.quick))
        finally:
            subprocess.run([kafka, "stop"], env=environment, check=True)


main()
