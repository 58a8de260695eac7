"""Avro, Protobuf and JSON records whose schemas are kept in a Schema Registry."""
