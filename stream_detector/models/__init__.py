"""Models of what is normal for a key. `engine.scorer` lists them."""
