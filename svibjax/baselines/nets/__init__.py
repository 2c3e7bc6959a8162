"""The networks, in Flax NNX. Each takes a dictionary of inputs from `problems`."""
