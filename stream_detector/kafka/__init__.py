"""Kafka as the detector uses it. A library: the loop that drives it is in `live`."""
