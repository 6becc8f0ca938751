"""The models that a batch estimator blends. `learner.py` says what each must give."""
