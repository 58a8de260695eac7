"""One Gaussian for each key, with a full or a diagonal covariance."""
