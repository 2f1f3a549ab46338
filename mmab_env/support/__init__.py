"""Helpers that know nothing about the game: validation, array types, files and worker processes."""
