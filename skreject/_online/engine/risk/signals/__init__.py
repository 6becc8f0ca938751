"""The inputs of the error model. Each file here gives one or more, by name:

- `WEIGHTS`, a dict from each signal's name to its weight before any label;
- `measure(model, rows, slot)`, a step that sets those fields of `rows.signals[slot, g]`, for each
  group `g` of outputs. A signal is finite, of about unit size, and free of the data's units;
- if it learns, `MEMORY`, the names of the numbers that it keeps in `model.memory[g]`, and
  `learn(model, rows, slot)`, a step that updates them where the row has `trains_risk`.

Stored streams hold signals by name, so one that is added starts from its weight in `WEIGHTS`.
"""

from importlib import import_module

from skreject._online.engine.compiled.structs import Record

MODULES = (
    "curves",
    "distance",
    "hints",
    "level",
    "missing",
    "recent_loss",
    "step",
)

_LOADED = [import_module(f"{__name__}.{name}") for name in MODULES]

WEIGHTS = {"constant": 0.0} | {name: w for own in _LOADED for name, w in own.WEIGHTS.items()}
MEASURE = tuple(module.measure for module in _LOADED)
LEARN = tuple(module.learn for module in _LOADED if hasattr(module, "learn"))
_MEMORY = [name for module in _LOADED for name in getattr(module, "MEMORY", ())]


class Signals(Record, more=dict.fromkeys(WEIGHTS, float)):
    """The signals of one row, for one group of outputs."""


class Memory(Record, more=dict.fromkeys(_MEMORY, float)):
    """What the signals have learned about one group of outputs."""
