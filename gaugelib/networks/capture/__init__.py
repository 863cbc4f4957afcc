"""Recording a layer's activations: which axes count what, how to batch, and what to pool."""
