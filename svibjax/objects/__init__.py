"""Named objects built from parts, and the surroundings that they stand in."""
