"""SVIB, the Systematic Visual Imagination Benchmark (Kim, Singh, Park, Gulcehre and Ahn, 2023)."""

from svibjax.tasks.family import Family

FAMILY = Family("svib", __name__, credit="SVIB (Kim, Singh, Park, Gulcehre and Ahn, NeurIPS 2023)")
