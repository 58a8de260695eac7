"""Steps before a model, which take out of the values what is not worth an alert."""
