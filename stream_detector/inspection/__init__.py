"""`inspect`: why one key is or is not alerting."""
