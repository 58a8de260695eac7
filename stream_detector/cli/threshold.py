"""`stream-detector threshold`."""

from cyclopts import App

from stream_detector.cli.options import NO_LOCATION, Flag, LocationOptions

app = App(name="threshold", help="Show or change the ε of a live detector.")


@app.command
def show(*, json: Flag = False, options: LocationOptions = NO_LOCATION) -> None:
    """Show the ε in force, and each change: when, by what, and on what evidence.

    For example:
      stream-detector threshold show --topic checkout

    Parameters
    ----------
    json
        Print it as JSON.
    """
    from stream_detector.tuning.control import show_history

    print(show_history(options.load_location(), json))


@app.command(name="set")
def set_epsilon(
    value: str, /, *, reason: str | None = None, options: LocationOptions = NO_LOCATION
) -> None:
    """Give every running copy a new ε, for all keys.

    For example:
      stream-detector threshold set 1e-7 --topic checkout --reason "sale week"

    Parameters
    ----------
    value
        The new ε, such as 1e-7. It may be smaller than a float can hold, such as 1e-400.
    reason
        A note for `threshold show`.
    """
    from stream_detector.tuning.control import parse_epsilon, set_threshold

    set_threshold(parse_epsilon(value), options.load_location(), reason)


@app.command
def rollback(*, options: LocationOptions = NO_LOCATION) -> None:
    """Take back the latest change of ε. Before the first change, the settings' ε applies.

    For example:
      stream-detector threshold rollback --topic checkout
    """
    from stream_detector.tuning.control import roll_back

    print(roll_back(options.load_location()))
