"""A Gaussian process that has seen only normal events, for shapes that no ellipse fits."""
