"""Changing a tuning constant changes nothing that a stored batch model says."""

import sys

import pytest

import skreject
from tests.contract.make_stored import answers
from tests.contract.models import assert_agree, outputs
from tests.contract.test_stored import fixtures, read

# Codes, and the ends of scales. They say what stored values mean, and so belong to the format.
FORMAT = {
    *("ANSWERED", "NOISE", "UNFAMILIAR", "OUTSIDE", "INVALID", "NO_COLUMN", "UNKNOWN"),
    *("MISSING", "ANY_OTHER", "ORDINARY", "HIGHEST", "DAY"),
    *("MAX_LEAVES", "MISSING_LEFT", "MISSING_RIGHT", "IN_SET"),
}


@fixtures("network*", "gate*", "selective*", "certified*")
def test_a_stored_batch_model_is_deaf_to_every_other_constant(path, monkeypatch):
    read(path)  # loads the modules that this model needs
    n_changed = 0
    for module_name, module in list(sys.modules.items()):
        for name, value in vars(module).items() if "skreject._batch" in module_name else ():
            if name.isupper() and name not in FORMAT and type(value) in (int, float):
                monkeypatch.setattr(module, name, value + 1 if type(value) is int else 0.9 * value)
                n_changed += 1
    assert n_changed > 50
    model, rows, expected, facts = read(path)
    assert_agree(outputs(model, rows), expected, 1e-6)
    if "answers" in facts:
        assert_agree(answers(model, rows), facts["answers"], 1e-6)
    if "explained" in facts:
        assert skreject.explain(model, rows) == pytest.approx(facts["explained"], abs=1e-6)
