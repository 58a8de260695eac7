"""The live loop, and all else that talks to Kafka."""
