"""One pass over history, and from it the best ε."""
