"""What makes .venv. It runs before anything is installed, on the standard library alone."""
