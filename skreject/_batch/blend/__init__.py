"""The fourth stage: one prediction from several learners."""
