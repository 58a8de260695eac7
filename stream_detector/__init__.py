"""Anomaly detection for Kafka topics, files and arrays."""
