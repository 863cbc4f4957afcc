"""The pages as they are written: finding and parsing them, and keeping each pair equal."""
