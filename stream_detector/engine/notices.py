"""Which steps of incidents the user is told of, and the facts that go with each."""

import numpy as np

from stream_detector.arrays import Codes, Floats
from stream_detector.engine.incidents import ALERTS, OPENS, REBASELINES, RESOLVES, to_incidents
from stream_detector.engine.results import KeyedEvents, Kind, Notice, ScoredEvents


def notices_of(
    scored: ScoredEvents, events: KeyedEvents, did: Codes, incidents: Floats, every: bool
) -> list[Notice]:
    """With `every`, each flagged event is told; otherwise an incident's opening and its end."""
    anomaly, resolved = (ALERTS, 0) if every else (OPENS, RESOLVES)
    at = np.flatnonzero(did & (anomaly | REBASELINES | resolved))
    # These stay arrays: as Python's floats, a storm's would take most of its time and memory.
    explanations = iter(scored.explanations.at(at[(did[at] & anomaly) != 0]))
    origins = events.partitions, events.offsets, events.positions
    columns = did, scored.times, scored.score, scored.log_density, *origins
    notices, kind, keys = [], Kind.ANOMALY, scored.keys  # an enum's member is slow to look up
    for i, incident, bits, time, score, log_density, partition, offset, position in zip(
        at.tolist(), to_incidents(incidents[at]), *(c[at].tolist() for c in columns), strict=True
    ):
        facts = keys[i], time, position, (partition, offset), score, log_density, incident
        if bits & anomaly:
            notices.append(Notice(kind, *facts, bool(bits & OPENS), next(explanations)))
        if bits & REBASELINES:
            notices.append(Notice(Kind.REBASELINE, *facts))
        if bits & resolved:
            notices.append(Notice(Kind.RESOLVED, *facts))
    return notices
