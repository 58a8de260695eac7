"""Linear algebra and distributions that several models use."""
