"""Which steps of incidents the user is told of, and the facts that go with each."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.engine.incidents import ALERTS, OPENS, REBASELINES, RESOLVES, Steps
from stream_detector.engine.results import Kind, Notice
from stream_detector.models.scores import Batch, Scores


def notices_of(
    batch: Batch, keys: Sequence[str], shown: Floats, scores: Scores, steps: Steps, every: bool
) -> list[Notice]:
    """With `every`, each flagged event is told; otherwise an incident's opening and its end."""
    anomaly, resolved = (ALERTS, 0) if every else (OPENS, RESOLVES)
    at = np.flatnonzero(steps.did & (anomaly | REBASELINES | resolved))
    alerting = at[(steps.did[at] & anomaly) != 0]
    why = scores.explanations
    explained = np.searchsorted(why.positions, alerting)
    tables = [part[explained] for part in (why.expected, why.low, why.high, why.share)]
    # These stay arrays: as Python's floats, a storm's would take most of its time and memory.
    blames, recent = iter(np.stack([shown[alerting], *tables], axis=1)), why.average[explained]
    averages = repeat(None) if np.isnan(recent).all() else iter(recent)
    columns = (steps.did, batch.times, batch.steps, batch.partitions, batch.offsets)
    notices, kind = [], Kind.ANOMALY  # an enum's member is slow to look up
    for i, incident, did, time, step, partition, offset, score, log_density in zip(
        at.tolist(),
        steps.incidents(at),
        *(column[at].tolist() for column in (*columns, scores.score, scores.log_density)),
        strict=True,
    ):
        facts = keys[i], time, step, (partition, offset), score, log_density, incident
        if did & anomaly:
            opens, blame, means = bool(did & OPENS), next(blames), next(averages)
            notices.append(Notice(kind, *facts, opens, blame, None, means))
        if did & REBASELINES:
            notices.append(Notice(Kind.REBASELINE, *facts))
        if did & resolved:
            notices.append(Notice(Kind.RESOLVED, *facts))
    return notices
