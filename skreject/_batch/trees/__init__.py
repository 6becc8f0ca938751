"""Boosted trees, which several stages grow: how they are fitted, and how they are kept."""
