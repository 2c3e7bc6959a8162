"""From an index to factors, geometry and labels."""
