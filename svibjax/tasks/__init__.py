"""One folder for each family of tasks."""
