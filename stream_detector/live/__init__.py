"""`run`: the loop that fetches, scores and commits, for the shards that this copy owns."""
