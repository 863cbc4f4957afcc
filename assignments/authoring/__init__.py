"""Writing an assignment: the format of its source, its editions, and otter's autograder."""
