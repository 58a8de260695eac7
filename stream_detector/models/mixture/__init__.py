"""A mixture of many narrow Gaussians for each feature, for skewed and many-peaked metrics."""
