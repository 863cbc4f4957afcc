"""The audit of anyone's vectors: its measurements, its findings, and the report of them."""
