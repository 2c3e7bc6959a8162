"""The wordings of each type of question. {0} and {1} stand for its targets, and {start} and {end} for its window."""

_AXES = (
    "Use the camera's own axes as they were at {start}: right and down as in that picture, "
    "and forward along its line of sight.",
    "Take the directions from picture {start}: forward is into that picture, and the others are as they appear in it.",
    "Directions are as the camera saw them at {start}, with forward being the way that it was looking.",
    "Answer in the camera's frame at {start}, where forward is along its view and up is the top of that picture.",
    "Left, right and the rest mean what they meant to the camera at {start}; forward is where it then pointed.",
)
_DIRECTIONS = (
    (
        "From {start} to {end}, which way did the camera itself mainly travel, whatever way it turned?",
        "Ignoring how it turned, in which direction did the camera mostly move between {start} and {end}?",
        "Compare where the camera is at {start} and at {end}. Which way has its position shifted most?",
        "Between {start} and {end} the camera changed its position. Turning aside, what was the main direction?",
        "Which direction best describes the camera's displacement from {start} to {end}, as opposed to its rotation?",
    ),
    (
        "From {start} to {end}, which way did the camera's line of sight mainly turn, wherever it travelled?",
        "Ignoring how it moved, in which direction did the camera mostly turn between {start} and {end}?",
        "Compare where the camera points at {start} and at {end}. Which way has its aim swung most?",
        "Between {start} and {end} the camera panned or tilted. Travel aside, what was the main direction?",
        "Which direction best describes the change in the camera's viewing direction from {start} to {end}?",
    ),
    (
        "From {start} to {end}, which way did {0} mainly move through the scene, apart from any motion of the camera?",
        "Relative to its surroundings, in which direction did {0} mostly move between {start} and {end}?",
        "Compare where {0} really is at {start} and at {end}, however the camera moved. Which way has it gone most?",
        "The camera moves too. Judged against the ground, which way did {0} mainly go from {start} to {end}?",
        "Which direction best describes the real displacement of {0} from {start} to {end}, not its drift on screen?",
    ),
)
_COMPARISONS = (
    (
        "At {end}, is {0} closer to the camera or farther from it than at {start}, in a straight line? "
        "Both may have moved.",
        "Between {start} and {end}, did {0} end up closer to the camera or farther from it?",
        "Compare the distance from the camera to {0} at {start} and at {end}. Does it end up closer or farther?",
        "The camera and {0} may both move. At {end}, are they closer together than at {start}, or farther apart?",
        "Measured in a straight line from the camera, is {0} closer or farther in {end} than in {start}?",
    ),
    (
        "From {start} to {end}, has the real distance between {0} and {1} increased or decreased?",
        "Compare the gap in 3D between {0} and {1} at {start} and at {end}. Has it increased or decreased?",
        "Between {start} and {end}, what happened to the true distance from {0} to {1}, depth included?",
        "Think of a tape measure stretched from {0} to {1}. How has its reading changed from {start} to {end}?",
        "In the scene itself, not just on screen, how did the gap between {0} and {1} change from {start} to {end}?",
    ),
    (
        "From {start} to {end}, which covered more distance through the scene, counting its whole path: {0} or {1}?",
        "Between {start} and {end}, which travelled further over the ground, there and back included: {0} or {1}?",
        "Compare the real paths of {0} and {1} from {start} to {end}. Whose is longer?",
        "Suppose that {0} and {1} each carried an odometer. Which would have counted more from {start} to {end}?",
        "Leaving out the camera's own motion, which took the longer route between {start} and {end}: {0} or {1}?",
    ),
)

TEMPLATES = (*(tuple(map("{} {}".format, wordings, _AXES)) for wordings in _DIRECTIONS), *_COMPARISONS)
"""[types][wordings]. The first wording of each type is the one that versions 1 and 2 have."""
