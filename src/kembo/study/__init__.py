"""The public object, and its decisions."""
