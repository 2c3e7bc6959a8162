"""What each kind of model is given, and how its answers are scored and shown."""
