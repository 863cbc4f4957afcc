"""What builds and checks the book. None of it is installed with gaugelib.

Each loose module is a command, run as ``python -m tools.NAME``.
"""
