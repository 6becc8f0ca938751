"""The batch estimators' state, from format 2 to format 3. No output changes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skreject._migrations.tagged import State, renamed, rewrite, tagged


def migrate(kind: str, state: State) -> State:
    """The attributes of format 3 for those of format 2."""
    return {name: rewrite(v, STEPS) if name.endswith("_") else v for name, v in state.items()}


def _blend(blend: State) -> State:
    """The neighbours' share by distance is retired."""
    fields = {"weights": blend["weights"], "intercept": blend["intercept"]}
    if blend["local"] is None:
        return tagged("batch.blend", **fields)
    return tagged("format2.blend", **fields, local=blend["local"], halfway=blend["halfway"])


def _errors(errors: State) -> State:
    """The bands of the deviation are retired."""
    return errors | tagged("format2.errors", within_groups=errors["overall"])


def _model(model: State) -> State:
    """The risk and the domain take over what the model knew of them."""
    signal_scale, log_factor = model.pop("signal_scale"), np.log(model.pop("variance_factor"))
    if (risk := model["risk"]) is None:
        risk = tagged("batch.gate", label_scale=model["label_scale"], offset=float(np.log(2)))
    else:
        risk = risk | {"level": risk["level"] + log_factor, "floor": risk["floor"] + log_factor}
        risk = tagged("batch.learned_risk", signal_scale=signal_scale, model=risk)

    probed = ~model["domain"]["clock"]
    smallest_std = np.sqrt(model["mean_loss"] / np.mean(model["label_scale"]["spread"] ** 2))
    if model.pop("reads_table"):
        smallest_std, feature = 0.0, 0
        for column in model["encoder"]["columns"]:
            probed[feature] |= column["kind"] == "number"
            feature += 1 + len(column["words"]) + len(column["cycles"])
    domain = model["domain"] | {
        "probed": probed,
        "smallest_std": float(smallest_std),
        "takes_empty_rows": model.pop("takes_empty_rows"),
    }
    return model | {"risk": risk, "domain": domain}


_rows = partial(renamed, honest="out_of_fold", usual="as_new", unit="cluster")
_calibration = partial(renamed, gate="by_loss")

STEPS: dict[str, Callable[[State], State]] = {
    "batch.blend": _blend,
    "batch.calibration": _calibration,
    "batch.calibration_rows": _rows,
    "batch.errors": _errors,
    "batch.model": _model,
    "format1.pending_calibration": _calibration,
    "format1.rows": _rows,
}
