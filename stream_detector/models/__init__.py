"""Models of what is normal for a key: a batch of values in, scores and explanations out.

A new one is a folder with a `base.Model`, named in `catalogue` and in `config.model`'s `kind`.
"""
