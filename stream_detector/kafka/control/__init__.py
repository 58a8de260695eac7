"""What people tell a running detector: commands on the control topic, and labels.

A new command, such as a mute, is a `thresholds.ControlRecord` with a tag of its own, which
`ControlTopic` decodes and keeps, and a class like `ThresholdAdmin` writes. The loop passes it to
`Shard.configure`, which applies it as a `JournalStep`, so that a recovery repeats it at the same
event. Its effect belongs in the key table, or a snapshot would lose it.
"""
