"""The hidden rule, and the splits under which it can be learned."""
