"""A project's features, statistics, vectors and models, in the papers' definitions."""
