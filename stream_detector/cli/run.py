"""`stream-detector run`."""

from stream_detector.cli.logs import DEFAULT_LOGS, LogOptions
from stream_detector.cli.options import NO_OPTIONS, Flag, SettingsOptions
from stream_detector.cli.process import rare_garbage_collection
from stream_detector.terminal import on_termination


def run(
    *,
    until_end: Flag = False,
    options: SettingsOptions = NO_OPTIONS,
    logs: LogOptions = DEFAULT_LOGS,
) -> None:
    """Watch a topic and publish alerts.

    For example:
      stream-detector run --topic checkout --key host --features latency_ms,cpu

    Parameters
    ----------
    until_end
        Exit once all that the topic held at the start has been committed.
    """
    logs.start()
    settings = options.load()

    from stream_detector.kafka.client.cluster import Cluster
    from stream_detector.live.loop import Loop
    from stream_detector.monitor import Monitor, serve

    monitor = Monitor(settings)
    loop = Loop(settings, Cluster(settings.kafka, settings.group), monitor, until_end=until_end)
    with serve(monitor, settings.metrics.listen), on_termination(loop), rare_garbage_collection():
        loop.run()
