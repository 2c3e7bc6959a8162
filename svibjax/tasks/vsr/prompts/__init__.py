"""An example in words: its question, the rationale of its answer, and the evidence behind it."""
