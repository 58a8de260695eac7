"""The commands, and how failures become messages and exit statuses."""

import io
import logging
import sys
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError

from stream_detector.cli import demo, init, inspect, label, replay, run, threshold, tune
from stream_detector.cli.logs import report_failure, start_logging
from stream_detector.cli.process import start_and_end_quickly, unwind_on_termination
from stream_detector.errors import ServiceError, UserError

app = App(
    name="stream-detector",
    help="""Explained anomaly alerts from a Kafka topic or a file.

    To try it, then to use it:
      stream-detector demo
      stream-detector init --brokers localhost:9092 --topic checkout
      stream-detector replay --report report.html
      stream-detector run
    """,
    help_format="plaintext",
    result_action="return_value",
)
for command in (init.init, demo.demo, run.run, replay.replay, inspect.inspect, tune.tune):
    app.command(command)
app.command(label.label)
app.command(threshold.app)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes commands and options in a shell.

    To use it:
      source <(stream-detector completion bash)
      stream-detector completion fish > ~/.config/fish/completions/stream-detector.fish
    """
    print(app.generate_completion(shell=shell))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 2 for a mistake in settings or input, or 1."""
    if arguments is None:
        start_and_end_quickly()
        unwind_on_termination()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has an ε
    start_logging(logging.WARNING)
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (UserError, CycloptsError) as error:
        report_failure(error)
        return 2
    except BrokenPipeError:
        sys.stderr.close()  # the reader, such as `head`, has had enough
        return 1
    except (ServiceError, OSError) as error:
        report_failure(error)
        return 1
    except MemoryError:
        report_failure(MemoryError("Out of memory. Allow it more, or lower model.max_memory."))
        return 1
    except KeyboardInterrupt:
        return 1
    return 0
