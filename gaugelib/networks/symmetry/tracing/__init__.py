"""Following every coordinate through one forward pass, to draw the model's `graph`."""
