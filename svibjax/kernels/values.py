"""`Value`, the traced scalar that shaders compute with, and the machinery that records operations on values.

Each operation is appended to the block that is being traced. On the way, constants are folded, identities such as x + 0
are simplified, equal operations are merged, and work that an earlier kernel can do is hoisted into it.
"""

import contextlib
import contextvars
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jax.typing import DTypeLike

FLOAT, INT, BOOL = map(np.dtype, (np.float32, np.int32, bool))

Scalar = Any
"""One number for each element: a `Value` in a shader, an array outside one, or a Python or NumPy number."""

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda xp, a, b: a + b,
    "subtract": lambda xp, a, b: a - b,
    "multiply": lambda xp, a, b: a * b,
    "reciprocal": lambda xp, a: np.float32(1) / a,
    "quotient": lambda xp, a, b: (a.view(np.uint32) // b.view(np.uint32)).view(INT),
    "negate": lambda xp, a: -a,
    "abs": lambda xp, a: xp.abs(a),
    "floor": lambda xp, a: xp.floor(a),
    "sqrt": lambda xp, a: xp.sqrt(a),
    "rsqrt": lambda xp, a: np.float32(1) / xp.sqrt(a),
    "exp": lambda xp, a: xp.exp(a),
    "log": lambda xp, a: xp.log(a),
    "sin": lambda xp, a: xp.sin(a),
    "cos": lambda xp, a: xp.cos(a),
    "less": lambda xp, a, b: a < b,
    "at_most": lambda xp, a, b: a <= b,
    "equal": lambda xp, a, b: a == b,
    "and": lambda xp, a, b: a & b,
    "or": lambda xp, a, b: a | b,
    "xor": lambda xp, a, b: a ^ b,
    "shift_left": lambda xp, a, b: a << (b & 31),
    "shift_right": lambda xp, a, b: a >> (b & 31),
    "shift_right_logical": lambda xp, a, b: (a.view(np.uint32) >> (b & 31).view(np.uint32)).view(INT),
    "select": lambda xp, condition, a, b: xp.where(condition, a, b),
    "to_float": lambda xp, a: a.astype(FLOAT),
    "to_int": lambda xp, a: a.astype(INT),
    "bitcast": lambda xp, a: a.view(INT if a.dtype == FLOAT else FLOAT),
    "stop_gradient": lambda xp, a: a,
}
"""What each elementwise operation computes. `xp` is NumPy to fold constants, and `jax.numpy` in the XLA back end."""

_COMMUTATIVE = ("add", "multiply", "equal", "and", "or", "xor")
_serials = itertools.count()


@dataclasses.dataclass
class Scope:
    """A block that is being traced.

    Attributes:
        statements: The block's statements so far.
        known: The values of this block and of the enclosing blocks, by operation and inputs, so that they can be
            reused.
        lanes: The number of lanes in the kernel.
    """

    statements: list[Any]
    known: dict[tuple[object, ...], "Value"]
    lanes: int


_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


def is_tracing() -> bool:
    """Whether a shader is being traced. This is unrelated to JAX's tracing."""
    return _scope.get() is not None


def current_scope() -> Scope:
    scope = _scope.get()
    assert scope is not None, "Values exist only while a kernel is traced."
    return scope


@contextlib.contextmanager
def within(scope: Scope) -> Iterator[list[Any]]:
    """Make `scope` the current scope within a `with`, so that new statements are appended to its block."""
    token = _scope.set(scope)
    try:
        yield scope.statements
    finally:
        _scope.reset(token)


def tracing(lanes: int | None = None) -> contextlib.AbstractContextManager[list[Any]]:
    """Trace the body of a `with` into a new block: a kernel's outermost if `lanes` is given, and else a nested one."""
    return within(Scope([], {}, lanes) if lanes else Scope([], dict(current_scope().known), current_scope().lanes))


class Value:
    """The result of one operation in a shader: a float32, an int32 or a bool in each lane.

    Attributes:
        op: A key of `ARITHMETIC`, or one of these: "constant"; "lanes", a float constant for each lane; "spread", an
            integer that all lanes share plus a constant for each lane; "read", from a table; "any", "bits" and
            "largest", which reduce across the lanes; "shuffle", which takes another lane's number; and "given", a
            variable that a loop or the kernel's grid sets.
        detail: The number of a "constant", the lanes' constants of a "lanes" or a "spread", or the table of a "read".
        is_varying: False if all lanes are known to hold the same number, which is then computed only once.
        is_pending: True if the value is not a statement yet. `placed` makes it one in each block that uses it.
        serial: A unique number, which rises in the order in which values are made.
    """

    __slots__ = ("detail", "dtype", "inputs", "is_pending", "is_varying", "op", "serial")
    __array_ufunc__ = None  # makes NumPy's scalars defer to this class's reflected operators

    def __init__(
        self, op: str, dtype: np.dtype, inputs: tuple["Value", ...] = (), detail: Any = None, *, is_varying: bool
    ) -> None:
        self.op, self.dtype, self.inputs, self.detail, self.is_varying = op, dtype, inputs, detail, is_varying
        self.is_pending, self.serial = False, next(_serials)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("A shader's value is not known while it is traced; use ops.where, or control.when.")

    def astype(self, dtype: DTypeLike) -> "Value":
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self
        return self != 0 if dtype == BOOL else step("to_float" if dtype == FLOAT else "to_int", self, dtype=dtype)

    def __add__(self, other: Scalar) -> "Value":
        return step("add", *promoted(self, other, least=INT))

    def __sub__(self, other: Scalar) -> "Value":
        return step("subtract", *promoted(self, other, least=INT))

    def __rsub__(self, other: Scalar) -> "Value":
        return as_value(other) - self

    def __mul__(self, other: Scalar) -> "Value":
        return step("multiply", *promoted(self, other, least=INT))

    def __truediv__(self, other: Scalar) -> "Value":
        """Multiply by the reciprocal, which can often be reused, or computed once for all lanes."""
        return self * step("reciprocal", as_value(other).astype(FLOAT))

    def __rtruediv__(self, other: Scalar) -> "Value":
        return as_value(other) / self

    def __divmod__(self, divisor: int) -> tuple["Value", "Value"]:
        """The quotient and the remainder of a non-negative integer, divided by a positive constant."""
        quotient = self if divisor == 1 else step("quotient", self, as_value(divisor))
        return quotient, self - quotient * divisor

    def __pow__(self, exponent: int) -> "Value":
        return self if exponent == 1 else (self * self) ** (exponent // 2) * (self if exponent % 2 else 1)

    def __neg__(self) -> "Value":
        return step("negate", self)

    def __abs__(self) -> "Value":
        return step("abs", self)

    def __lt__(self, other: Scalar) -> "Value":
        return step("less", *promoted(self, other, least=INT), dtype=BOOL)

    def __le__(self, other: Scalar) -> "Value":
        return step("at_most", *promoted(self, other, least=INT), dtype=BOOL)

    def __gt__(self, other: Scalar) -> "Value":
        return as_value(other) < self

    def __ge__(self, other: Scalar) -> "Value":
        return as_value(other) <= self

    def __eq__(self, other: Scalar) -> "Value":  # type: ignore[override]
        return step("equal", *promoted(self, other), dtype=BOOL)

    def __ne__(self, other: Scalar) -> "Value":  # type: ignore[override]
        return ~(self == other)

    def __and__(self, other: Scalar) -> "Value":
        return step("and", *promoted(self, other))

    def __or__(self, other: Scalar) -> "Value":
        return step("or", *promoted(self, other))

    def __xor__(self, other: Scalar) -> "Value":
        return step("xor", *promoted(self, other))

    def __invert__(self) -> "Value":
        return self ^ constant(-1, self.dtype)

    def __lshift__(self, other: Scalar) -> "Value":
        return step("shift_left", self, as_value(other))

    def __rlshift__(self, other: Scalar) -> "Value":
        return as_value(other) << self

    def __rshift__(self, other: Scalar) -> "Value":
        return step("shift_right", self, as_value(other))

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


def constant(number: Any, dtype: np.dtype) -> Value:
    return Value("constant", dtype, detail=np.asarray(number).astype(dtype).item(), is_varying=False)


def scalar_type(dtype: DTypeLike) -> np.dtype:
    """The type in which a shader computes with numbers that are stored as `dtype`."""
    return {"b": BOOL, "i": INT, "u": INT}.get(np.dtype(dtype).kind, FLOAT)


def as_value(number: Scalar) -> Value:
    return number if isinstance(number, Value) else constant(number, scalar_type(np.asarray(number).dtype))


def promoted(*numbers: Scalar, least: np.dtype = BOOL) -> list[Value]:
    """Convert numbers to values of one dtype: the widest among their own and `least`, where bool < int < float."""
    values = [*map(as_value, numbers)]
    dtype = max([least, *(value.dtype for value in values)], key=lambda dtype: "bif".index(dtype.kind))
    return [value.astype(dtype) for value in values]


def pending(op: str, dtype: np.dtype, inputs: tuple[Value, ...], detail: Any, *, is_varying: bool) -> Value:
    """Make a value that is recorded only in the blocks that use it.

    This is for reads and for per-lane constants, which are cheaper to repeat than to keep.
    """
    value = Value(op, dtype, inputs, detail, is_varying=is_varying)
    value.is_pending = True
    return value


def identity(value: Value) -> object:
    """A key by which to compare values: equal constants have equal keys, and any other value has its own."""
    return (value.dtype.kind, value.detail) if value.op == "constant" else value.serial


def record(op: str, dtype: np.dtype, inputs: tuple[Value, ...], detail: Any = None, *, is_varying: bool) -> Value:
    """Append an operation to the current block and return its value, or return an equal value that is in scope."""
    scope, inputs = current_scope(), tuple(map(placed, inputs))
    if (value := scope.known.get(key := (op, detail, dtype.kind, *map(identity, inputs)))) is None:
        value = scope.known[key] = Value(op, dtype, inputs, detail, is_varying=is_varying)
        scope.statements.append(value)
    return value


def placed(number: Scalar) -> Value:
    """Convert a number to a value that the current block can use, by recording it there if it is pending."""
    value = as_value(number)
    return (
        record(value.op, value.dtype, value.inputs, value.detail, is_varying=value.is_varying)
        if value.is_pending
        else value
    )


def per_lane(numbers: np.ndarray) -> Value:
    """A value that holds `numbers.ravel()[i]` in lane i.

    Integers make a "spread", which keeps its constant offsets when a shared number is added or a constant multiplies
    it. Back ends use the offsets to read and write contiguous memory.
    """
    if numbers.dtype.kind == "f":
        return pending("lanes", FLOAT, (), tuple(numbers.astype(FLOAT).ravel().tolist()), is_varying=True)
    return _spread(constant(0, INT), numbers.ravel())


def lane_number() -> Value:
    """Each lane's own index, from 0."""
    return per_lane(np.arange(current_scope().lanes))


def _spread(base: Value, offsets: np.ndarray) -> Value:
    return pending("spread", INT, (placed(base),), tuple(offsets.tolist()), is_varying=True)


def _is(value: Value, number: float) -> bool:
    return value.op == "constant" and value.detail == number


def _simplified(op: str, a: Value, b: Value | None = None, c: Value | None = None) -> Value | None:
    """The result of an operation if an algebraic identity gives it, and else None.

    If a commutative operation has a constant input, that must be `b`.
    """
    if op == "select":
        return (b if a.detail else c) if a.op == "constant" else b if identity(b) == identity(c) else None  # type: ignore[arg-type]
    if b is None:
        return a if op == "stop_gradient" and a.dtype != FLOAT else None
    if op in ("add", "subtract", "or", "xor", "shift_left", "shift_right") and _is(b, 0):
        return a
    if op == "subtract" and _is(a, 0):
        return -b
    if op in ("multiply", "and") and _is(b, 0):
        return b
    if (op == "multiply" or (op == "and" and a.dtype == BOOL)) and _is(b, 1):
        return a
    if op == "add" and b.op == "spread":
        a, b = b, a
    if a.op == "spread" and op == "add" and not b.is_varying:
        return _spread(a.inputs[0] + b, np.array(a.detail))
    if a.op == "spread" and op == "multiply" and b.op == "constant":
        return _spread(a.inputs[0] * b, np.array(a.detail) * b.detail)
    return None


def step(op: str, *inputs: Value, dtype: np.dtype | None = None) -> Value:
    """Trace one elementwise operation, and fold, simplify or hoist it if possible.

    The result has the dtype of the last input, unless `dtype` is given.
    """
    dtype = inputs[-1].dtype if dtype is None else dtype
    if all(value.op == "constant" for value in inputs):
        with np.errstate(all="ignore"):
            return constant(ARITHMETIC[op](np, *(np.array([each.detail], each.dtype) for each in inputs))[0], dtype)
    if op in _COMMUTATIVE and inputs[0].op == "constant":
        inputs = inputs[::-1]
    if (known := _simplified(op, *inputs)) is not None:
        return known
    if (source := _hoisting_source(inputs)) is not None:
        return source.detail.maker.extended(op, inputs, dtype, source.inputs[0])
    if op in _COMMUTATIVE:
        inputs = tuple(sorted(map(placed, inputs), key=lambda value: (value.op == "constant", value.serial)))
    return record(op, dtype, inputs, is_varying=any(value.is_varying for value in inputs))


def is_invariant(value: Value) -> bool:
    """Whether a value is the same in every step of every kernel, so that any kernel can use it."""
    if value.op == "read" and value.is_pending:
        return value.inputs[0].op == "constant" and value.detail.maker is not None and value.detail.maker.is_prologue
    return value.op == "constant"


def _hoisting_source(inputs: tuple[Value, ...]) -> Value | None:
    """Decide whether an operation on `inputs` can be hoisted into an earlier kernel.

    It can if each input is invariant, or is read from one and the same row of that kernel's `Columns`.

    Returns:
        An input that is a read, whose table and index tell where to hoist the operation; or None.
    """
    reads = [value for value in inputs if not is_invariant(value)]
    if not reads:
        return next(value for value in inputs if value.op == "read")
    if all(
        each.op == "read" and each.is_pending and each.detail.maker and not each.detail.maker.is_prologue
        for each in reads
    ):
        rows = {(each.detail.maker, identity(each.inputs[0])) for each in reads}
        return reads[0] if len(rows) == 1 else None
    return None
