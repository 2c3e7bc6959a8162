"""Rigid-body solvers: `planar` for bodies that slide on a table, and `rigid` for bodies in three dimensions."""
