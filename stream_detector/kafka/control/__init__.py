"""What people tell a running detector: commands on the control topic, and labels.

A new command, such as a mute, is a `ControlRecord` with a tag of its own, in a file beside
thresholds.py. `ControlTopic` (topic.py) decodes it, and a class like `ThresholdAdmin` (admin.py)
writes it for the CLI. If it changes what a shard does, `Shard.configure` in live/ applies it as
a field of `JournalStep` (state/journal.py), so that a recovery repeats it at the same event.
"""
