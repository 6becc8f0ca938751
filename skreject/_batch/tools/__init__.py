"""Small tools that several stages share."""
