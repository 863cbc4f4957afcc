"""The lecture slides, made from the decks in ``slides/`` and the book's executed pages."""
