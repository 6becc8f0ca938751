"""Fixtures of the batch tests."""

import pytest

from skreject._batch import kernels


@pytest.fixture(params=["numpy", "numba"])
def either_path(request, monkeypatch):
    """Run a test without the compiled kernels, and then with them."""
    kernels.load()
    if request.param == "numpy":
        monkeypatch.setattr(kernels, "loaded", None)
        monkeypatch.setattr(kernels, "load", lambda: None)
