"""From an index to a clip without pixels.

`bodies` draws the objects of both worlds, and the solver moves them. `setting` then fits the camera and the `screens`
to that motion, so nothing is ever drawn again. `clips` joins the beginning of one world to the ending of either.
"""
