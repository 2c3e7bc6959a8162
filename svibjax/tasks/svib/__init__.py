"""SVIB, the Systematic Visual Imagination Benchmark (Kim, Singh, Park, Gulcehre and Ahn, 2023)."""
