"""A 2D rigid-body solver for bodies that slide on a walled table, which is the unit square.

Each scalar, such as one component of a velocity, is an array whose last axis runs over a batch of tables.
"""
