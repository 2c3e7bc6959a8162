"""The readers of mesh files. A library parses each format, and its reader turns the result into `Surface`s."""
