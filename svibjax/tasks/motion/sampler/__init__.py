"""The sampler, which turns an example's index into its question, clip and labels.

Its modules share these terms:

- The *actors* are the two moving objects, and the first is the *lead*. The *props* stand still near them.
- A *target* is an actor that the question is about. If there is only one, it is the lead.
- A *goal* is what a clip must show, whatever its answer: the form of the question, the *window* of frames that it asks
  about, and the *group* that says how much moves.
- A *proposal* is one block of random numbers. It gives one clip for each answer, and these clips are *siblings*.
- A clip is *busy* if its group's third letter is H, so that the actors move much in the image.
- Until a clip is chosen, lengths are in *stage units*. Halfway through the window the camera stands over the origin,
  and faces the *anchor*, a point one such unit away along world y, at or near which the targets are.
"""
