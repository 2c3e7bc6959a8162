"""First states, the policies, and the simulation that joins them into episodes."""
