"""Finding plugins, in installed distributions and in local files."""
