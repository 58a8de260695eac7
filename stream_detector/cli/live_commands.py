"""The commands that work with a live topic."""

from typing import Annotated

from cyclopts import App, Parameter

from stream_detector.cli.demo_command import demo
from stream_detector.cli.logs import DEFAULT_LOGS, LogOptions
from stream_detector.cli.options import NO_OPTIONS, SettingsOptions
from stream_detector.cli.process import on_termination, tune_for_streaming


def register(app: App) -> None:
    app.command(demo)
    app.command(run)


def run(
    *,
    until_end: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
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
    with serve(monitor, settings.metrics.listen), on_termination(loop), tune_for_streaming():
        loop.run()
