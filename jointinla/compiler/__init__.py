"""From sub-models and data to a `Model`, and a design that can be replayed on other rows."""
