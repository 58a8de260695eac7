"""`run`: the loop that fetches, scores and commits, for the shards that this copy owns.

`Loop` does what commit_policy.py says to a `Session`, which holds the clients and each `Shard`.
"""
