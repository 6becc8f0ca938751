"""The first stage: from a user's table to features without units."""
