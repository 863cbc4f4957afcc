"""Running students' code: the workers, a notebook's kernel, its sandbox, and the checks.

This file stays empty of code, since every submission's process imports it.
"""
