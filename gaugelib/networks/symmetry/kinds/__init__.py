"""The kinds of gauge. Each module holds their classes, and what finds them in a graph."""
