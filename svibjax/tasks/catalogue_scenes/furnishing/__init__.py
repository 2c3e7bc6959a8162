"""Furnish a place round the space that a scene's own objects take up, in one pass and with no retries.

A fixed number of *candidates*, each a group of furniture, are proposed at once where a camera looks. One is kept if it
is in the way of nothing, not even of an earlier candidate, and the kept ones are dealt into the record's slots. The
work is done in the *place's frame*: the world turned about z so that the walls lie along the axes.

All of it is one program of kernels, because the same steps as array operations take XLA seconds to compile.
"""

from svibjax.tasks.catalogue_scenes.furnishing.fields import FURNITURE_COUNTS, draw_place, furnish

__all__ = ["FURNITURE_COUNTS", "draw_place", "furnish"]
