"""The time that every public call takes."""
