"""What becomes of results: the gradebook and its history, marking sheets, and feedback."""
