"""Connections to a cluster, requests to it, and what its errors mean."""
