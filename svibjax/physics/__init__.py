"""A planar rigid-body solver, on planes whose last axis runs over tables."""
