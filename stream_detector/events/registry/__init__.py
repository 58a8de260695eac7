"""Avro, Protobuf and JSON records whose schemas are kept in a Schema Registry.

A new format is an `objects.Codec`, chosen in `schemas`, with its libraries listed in `extras`.
"""
