"""From text to a syntax tree, and from R-style expressions to values."""
