"""The state topic: snapshots, the journal and checkpoints, and recovery from them."""
