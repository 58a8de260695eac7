"""`init`: samples a file or a topic, writes the settings drafted for it, and says why."""

import os
import shlex
import sys
from pathlib import Path

from stream_detector.config import Settings
from stream_detector.config.load import (
    DEFAULT_FILE,
    apply_overrides,
    environment_overrides,
    read_tree,
)
from stream_detector.drafting import MAX_EVENTS, Draft, Sample, plan, sample_file, sample_records
from stream_detector.errors import UserError
from stream_detector.events import decoders
from stream_detector.files.outputs import STANDARD_STREAM, check_outputs, open_output
from stream_detector.kafka.input.recent import sample_topic
from stream_detector.terminal import progress_bar
from stream_detector.text import printable


def write_settings(
    file: Path | None,
    output: Path,
    config: Path | None,
    overrides: list[tuple[str, object]],
    force: bool,
) -> None:
    """What `config` and `overrides` say is kept. Without a file, their topic is sampled."""
    check_outputs({"--output": output}, [file] if file else [])
    if output != STANDARD_STREAM and output.is_file() and not force:
        raise UserError(f"{output} exists. Add --force to replace it, or choose another --output.")
    draft = Draft(apply_overrides(read_tree(config) if config else {}, overrides))
    # The environment may say how to connect, but what it says stays out of the file.
    settings = draft.overridden([*environment_overrides(os.environ), *overrides]).settings()
    if file is None and settings.input.topic is None:
        raise UserError("Name a file to look at, or a topic with --topic.")
    with progress_bar("Scoring a sample; a model is compiled on first use", None):
        sample = sample_file(file, settings.input) if file else _sample_topic(settings, draft)
        draft, outlook = plan(sample, draft)
    with open_output(output) as written:
        written.write(draft.toml().encode())
    chosen = "" if output == DEFAULT_FILE else f" -c {shlex.quote(str(output))}"
    source = f" {shlex.quote(str(file))}" if file else ""
    ending = [f"Wrote {output}. Next:"]
    ending += [f"  stream-detector replay{source}{chosen} --report report.html"]
    if settings.input.topic:
        ending += [f"  stream-detector run{chosen}"]
    report = [draft.heading[:1], list(draft.reasons()), draft.notes, outlook]
    report += [] if output == STANDARD_STREAM else [ending]
    text = "\n\n".join("\n".join(map(printable, part)) for part in report if part)
    print(text, file=sys.stderr if output == STANDARD_STREAM else sys.stdout)


def _sample_topic(settings: Settings, draft: Draft) -> Sample:
    topic = settings.topic
    values, keys, _, timestamps = sample_topic(settings.kafka, topic, MAX_EVENTS)
    draft.propose(("input", "topic"), topic)
    if values and (registry := settings.input.registry):
        format = draft.get("input", "format") or decoders.detect_format(registry, topic, values)
        draft.propose(("input", "format"), format, "The registry says so.")
        values = decoders.sample_as_json(registry, topic, format, values)
    return sample_records(topic, values, keys, timestamps)
