"""Pieces needed only to reproduce "Abstention in Regression" (doi:10.7712/120223.10366.19843)."""
