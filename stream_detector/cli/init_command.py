"""The command that writes a first settings file."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from stream_detector.cli.options import NO_OPTIONS, Flag, SettingsOptions
from stream_detector.cli.progress import progress_bar
from stream_detector.errors import UserError

if TYPE_CHECKING:
    from stream_detector.config import Settings
    from stream_detector.drafting import Draft, Sample

_USUAL_OUTPUT = Path("detector.toml")


def init(
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", allow_leading_hyphen=True)] = _USUAL_OUTPUT,
    force: Flag = False,
    options: SettingsOptions = NO_OPTIONS,
) -> None:
    """Look at a file or a topic, and write settings that suit it.

    Settings that you give are kept, and the rest are found.

    For example:
      stream-detector init history.csv
      stream-detector init --brokers kafka:9092 --topic checkout

    Parameters
    ----------
    file
        A file of events, or - for standard input. Without one, --topic is sampled.
    output
        Where to write the settings. - is standard output.
    force
        Replace the output if it exists.
    """
    from stream_detector.config.load import apply_overrides, environment_overrides, read_tree
    from stream_detector.drafting import Draft, plan, sample_file
    from stream_detector.files.outputs import STANDARD_STREAM, check_outputs, open_output
    from stream_detector.text import printable

    check_outputs({"--output": output}, [file] if file else [])
    if output != STANDARD_STREAM and output.is_file() and not force:
        raise UserError(f"{output} exists. Add --force to replace it, or choose another --output.")
    draft = Draft(
        apply_overrides(read_tree(options.config) if options.config else {}, options.overrides())
    )
    # The environment may say how to connect, but what it says stays out of the file.
    reaching = draft.overridden(
        [*environment_overrides(os.environ), *options.overrides()]
    ).settings()
    if file is None and reaching.input.topic is None:
        raise UserError("Name a file to look at, or a topic with --topic.")
    with progress_bar("Trying models, which are compiled on first use", None):
        sample = sample_file(file, reaching.input) if file else _sample_topic(reaching, draft)
        draft, trials, outlook = plan(sample, draft)
    with open_output(output) as written:
        written.write(draft.toml().encode())
    chosen = "" if output == _USUAL_OUTPUT else f" -c {shlex.quote(str(output))}"
    source = f" {shlex.quote(str(file))}" if file else ""
    ending = [f"Wrote {output}. Next:"]
    ending += [f"  stream-detector replay{source}{chosen} --report report.html"]
    ending += [f"  stream-detector run{chosen}"] * bool(reaching.input.topic)
    report = [draft.heading[:1], list(draft.reasons()), draft.notes, trials, outlook]
    report += [] if output == STANDARD_STREAM else [ending]
    text = "\n\n".join("\n".join(map(printable, part)) for part in report if part)
    print(text, file=sys.stderr if output == STANDARD_STREAM else sys.stdout)


def _sample_topic(settings: "Settings", draft: "Draft") -> "Sample":
    from stream_detector.drafting import MAX_EVENTS, sample_records
    from stream_detector.events import decoders
    from stream_detector.kafka.input.sample import sample_topic

    values, keys, _, timestamps = sample_topic(settings.kafka, settings.topic, MAX_EVENTS)
    draft.propose(("input", "topic"), settings.topic)
    if values and (registry := settings.input.registry):
        format = draft.get("input", "format") or decoders.detect_format(registry, values)
        draft.propose(("input", "format"), format, "The registry says so.")
        values = decoders.sample_as_json(registry, format, values)
    return sample_records(settings.topic, values, keys, timestamps)
