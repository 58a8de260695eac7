"""`auto`: forecasts each feature, and scores how far the forecasts miss, in usual errors.

Nothing here assumes a distribution. What counts as far is learned from each key's own errors.
"""
