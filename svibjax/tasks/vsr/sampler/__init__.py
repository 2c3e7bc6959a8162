"""The sampler, which turns an example's index into its caption, geometry and label.

Its modules share these terms:

- A *couple* is a *figure* (the object that is located, usually the caption's subject), the *ground* object that it is
  located by, and perhaps a *prop*: an unnamed third object, such as a rod.
- A couple has two scenes: the scene proper, and a *foil* with one change that flips the label. An *arrangement* is a
  function that places the objects in both.
- A *template* names an arrangement, and gives the ranges that it draws from for one relation.
- A *bind* is an allowed combination of subject, relation, object and template.
- A *cue* is what tells the caption's subject from the other couple's. Some cues name a further object, a *landmark*.
- A *four*, or group of four, is the examples (rows) 4k to 4k + 3, which share two pictures of the same two couples.
"""
