"""Triangle meshes: from a file to the tables that the shaders read, and those shaders."""
