"""The commands, and how failures become messages and exit statuses."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from stream_detector.cli import history_commands, live_commands, tuning_commands
from stream_detector.errors import ServiceError, UserError

app = App(
    name="stream-detector",
    help="Explained anomaly alerts from a Kafka topic or a file.",
    help_format="plaintext",
    result_action="return_value",
)
live_commands.register(app)
history_commands.register(app)
tuning_commands.register(app)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 2 for a mistake in settings or input, or 1."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (UserError, CycloptsError) as error:
        return _fail(error, 2)
    except BrokenPipeError:
        sys.stderr.close()  # the reader, such as `head`, has had enough
        return 1
    except (ServiceError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 1
    return 0


def _fail(error: Exception, status: int) -> int:
    print(f"error: {error}", file=sys.stderr)
    return status
