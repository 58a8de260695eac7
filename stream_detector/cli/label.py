"""`stream-detector label`."""

from stream_detector.cli.options import NO_LOCATION, LocationOptions


def label(id: str, verdict: str, /, *, options: LocationOptions = NO_LOCATION) -> None:
    """Record whether an alert was right, for `tune` to learn from.

    For example:
      stream-detector label checkout:3:1042 false --topic checkout

    Parameters
    ----------
    id
        The alert's id.
    verdict
        true for a real anomaly, false for a false alarm, or none to take a label back.
    """
    from stream_detector.tuning.labelling import record_label

    print(record_label(options.load_location(), id.strip(), verdict))
