"""The rooms of a family that has none of its own."""
