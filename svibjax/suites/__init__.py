"""Benchmark suites: train and score a grid of cells, and report them."""
