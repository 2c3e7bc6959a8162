"""Multiple-choice questions on the motion of a camera and of two objects, after SuperDyn."""
