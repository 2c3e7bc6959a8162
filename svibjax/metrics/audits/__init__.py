"""Check what a task promises against its own examples."""
