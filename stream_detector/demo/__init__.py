"""A simulated fleet with planted faults, and the live loop run on it in one process."""
