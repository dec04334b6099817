"""Dataset files, field mapping, and the shapes that an agent's work arrives in."""
