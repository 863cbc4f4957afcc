"""Taking a class's work in: archives, the names that an LMS gives, and each one's notebook."""
