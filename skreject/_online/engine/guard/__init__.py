"""The first stage: features from columns, their ranges, and the one test for a restart."""
