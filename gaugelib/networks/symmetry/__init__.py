"""Finding the gauges that a model has, and carrying them out on its weights."""
