"""State that Python and the kernels share.

numba takes longer to unpack a few dozen arrays than a row takes to predict, and long to compile
functions that pass them on. So a kernel gets one address, of a header that holds a struct's numbers
and the places and shapes of its arrays, and reads a field as an attribute.
"""

import copy
import sys
from functools import cache
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core import imputils, types
from numba.core.typing import templates
from numba.extending import NativeValue, models, register_model, unbox
from numba.np.arrayobj import populate_array

from skreject._online.engine.compiler import numba_type, source_digest
from skreject._storage import raise_damaged

# A number that the constructor sets for good.
Fixed = Annotated[int, numba.int64, "fixed"]

_WORD = ir.IntType(64)


class Struct:
    """A class whose annotated fields kernels can read and change.

    Fields whose names start with `work` are scratch space, and are not stored.
    """

    address: int
    numba_type: ClassVar[Any]
    _header: Any
    _stored: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: hints[name] for name in cls.__annotations__}
        cls._stored = {name: kind for name, kind in fields.items() if not name.startswith("work")}
        cls.numba_type = _StructType(
            f"{cls.__name__}_{source_digest()}", {n: numba_type(kind) for n, kind in fields.items()}
        )
        for name, (kind, at) in cls.numba_type.fields.items():
            if isinstance(kind, types.Number):
                setattr(cls, name, _header_number(at, kind is numba.float64))

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        header = np.zeros(cls.numba_type.n_words, np.int64)
        vars(self).update(_header=header, address=header.ctypes.data)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        kind, at = self.numba_type.fields.get(name, (None, 0))
        if isinstance(kind, types.Number):
            self._header.view(str(kind))[at] = value
            return
        if isinstance(kind, types.Array):
            self._header[at : at + 1 + kind.ndim] = value.ctypes.data, *value.shape
        elif kind is not None:
            self._header[at] = value.address
        vars(self)[name] = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self).__new__(type(self))
        twin._header[:] = self._header
        for name, value in vars(self).items():
            if name not in ("_header", "address"):
                setattr(twin, name, copy.deepcopy(value, memo))
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("A struct holds addresses, so it is stored by its `to_state` alone.")

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(getattr(value, "nbytes", 0) for value in vars(self).values())

    def to_state(self) -> dict[str, Any]:
        """A copy of the fields, as numbers, arrays and dicts, with the constants behind them."""
        fields = {name: getattr(self, name) for name in self._stored}
        state = {
            n: v.to_state() if isinstance(v, Struct) else copy.copy(v) for n, v in fields.items()
        }
        return state | {"constants": dict(constants_of(type(self).__module__))}

    def load(self, state: dict[str, Any], path: str) -> None:
        """Copy in the state of a struct that was made with the same arguments, and check it."""
        check_constants(type(self).__module__, state["constants"], path)
        for name, kind in self._stored.items():
            own, value, field = getattr(self, name), state[name], f"{path}.{name}"
            expected_type: Any = dict if isinstance(own, Struct) else type(own)
            if not issubclass(type(value), expected_type):
                raise_damaged(field, f"must not be of type {type(value).__name__}")
            if isinstance(own, Struct):
                own.load(value, field)
            elif isinstance(own, np.ndarray):
                if (value.dtype, value.shape) != (own.dtype, own.shape):
                    expected = f"{own.dtype} in shape {own.shape}"
                    raise_damaged(field, f"must hold {expected}; got {value.dtype}, {value.shape}")
                own[...] = value
            elif kind == Fixed and value != own:
                raise_damaged(field, f"must be {own}; got {value}")
            elif kind is int and not 0 <= value < 2**53:
                raise_damaged(field, f"must be a count; got {value}")
            else:
                setattr(self, name, value)
        for name, (low, high) in self.index_ranges().items():
            array, _, part = name.partition(".")
            values = getattr(self, array)[part] if part else getattr(self, array)
            if not np.all((values >= low) & (values <= high)):
                raise_damaged(f"{path}.{name}", f"must lie between {low} and {high}")

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest sound value of each field that kernels use as an index."""
        return {}


def _header_number(at: int, is_float: bool) -> property:
    """Numbers live in the header, where kernels change them."""
    if is_float:
        return property(lambda struct: struct._header.view(np.float64).item(at))
    return property(lambda struct: struct._header.item(at))


@cache
def constants_of(module: str) -> dict[str, Any]:
    """The numbers and tuples that a module names in capitals."""
    named = vars(sys.modules[module]).items()
    return {name: v for name, v in named if name.isupper() and type(v) in (int, float, tuple)}


def check_constants(module: str, stored: dict[str, Any], path: str) -> None:
    """Require that state was learned under the constants that are compiled into the kernels."""
    for name, value in constants_of(module).items():
        if stored[name] != value:
            raise_damaged(path, f"was learned with {name} = {stored[name]!r}, and not {value!r}")


class _StructType(types.Type):
    def __init__(self, name: str, kinds: dict[str, Any]) -> None:
        super().__init__(name)
        self.fields, self.n_words = {}, 0
        for field, kind in kinds.items():
            self.fields[field] = kind, self.n_words
            self.n_words += 1 + getattr(kind, "ndim", 0)


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@templates.infer_getattr
class _StructFields(templates.AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields[name][0]


@unbox(_StructType)
def _from_address(kind: _StructType, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer()))


def _word(builder: Any, header: Any, at: int, kind: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(header, [_WORD(at)]), kind.as_pointer())


@imputils.lower_getattr_generic(_StructType)
def _read_field(context: Any, builder: Any, struct: _StructType, header: Any, name: str) -> Any:
    kind, at = struct.fields[name]
    if not isinstance(kind, types.Array):
        return builder.load(_word(builder, header, at, context.get_value_type(kind)))
    item = context.get_data_type(kind.dtype)
    shape = [builder.load(_word(builder, header, at + 1 + axis)) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.load(_word(builder, header, at, item.as_pointer()))
    array = context.make_array(kind)(context, builder)
    return populate_array(array, data, shape, strides, strides[-1], None)._getvalue()


@imputils.lower_setattr_generic(_StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, at = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    builder.store(value, _word(builder, arguments[0], at, value.type))
