"""Event time: when a window closes, and when a key or the whole input is taken to have stopped.

Each key has a time of its own (`key_time`), by which its windows close (`windows`). The shard's
clock is the time that most keys have reached (`shard_clock`). It only measures how long a key has
been away, so no key's wrong or late times can cost another key an event. `kernel` takes events
through these parts, and `timeline` is what the engine calls.
"""
