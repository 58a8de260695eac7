"""What a running detector tells Prometheus."""
