"""Benchmarks. `python -m benchmarks`, from the top of the checkout, lists them."""
