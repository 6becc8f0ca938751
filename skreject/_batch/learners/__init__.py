"""The third stage: the models that are blended. `learner.py` says what each must give."""
