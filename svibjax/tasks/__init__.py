"""One folder for each family of tasks, and what a family is built from. CONTRIBUTING.md walks through adding one.

The public surface is the names below. Other modules may change.
"""

from svibjax.core.lazy import lazy_names

__all__ = [
    "Family",
    "Options",
    "Record",
    "Task",
    "Tile",
    "below",
    "best_attempt",
    "check_integer",
    "example_key",
    "option",
    "random_words",
    "uniform",
]
__getattr__, __dir__ = lazy_names(__name__, __file__)
