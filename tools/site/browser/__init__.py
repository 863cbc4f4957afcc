"""Python in the page: what is published for it, and what runs in the reader's browser."""
