"""The stage that predicts: a compiled regressor, or an adapter around a user's model."""

from importlib import import_module
from typing import Any

from skreject._online.engine.regressors.adapters import wrap
from skreject._online.engine.regressors.protocol import COMPILED, CompiledRegressor
from skreject._online.engine.sizes import Sizes

# Each of these files has a `CompiledRegressor`, which registers itself.
MODULES = (
    "nearest",
    "stack.regressor",
)

for _name in MODULES:
    import_module(f"{__name__}.{_name}")


def make_regressor(estimator: Any, keys: list[Any], n_outputs: int, sizes: Sizes) -> Any:
    """The stage for the parameter `estimator`, on the features that have these names."""
    # A subclass may override what the compiled stage would not call.
    cls: type[CompiledRegressor] | None = COMPILED.get(type(estimator))
    if cls is None:
        return wrap(estimator, keys, n_outputs)
    return cls.of(estimator, len(keys), n_outputs, sizes)
