"""The notebooks that a reader is given, and the kernels that run them."""
