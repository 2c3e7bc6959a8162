"""Violations of expectation: possible and impossible clips that are made of the same frames, as in IntPhys."""
