"""What people tell a running detector: changes of ε, and labels."""
