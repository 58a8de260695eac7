"""Models of what is normal for a key: a batch of values in, scores and explanations out.

A new model is a folder here with a class that follows `base.Model`, and a line in `catalogue`.
"""
