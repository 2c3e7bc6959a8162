"""The container for examples."""

from typing import Any, Self

import jax


class Record(dict[str, Any]):
    """Named arrays, read as `record.name` or `record["name"]`.

    It is a pytree for JAX and a plain mapping for Grain and PyTorch. What was not asked for is absent.
    """

    def __init_subclass__(cls) -> None:
        def flatten(record: Record) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
            names = tuple(sorted(record))
            return [(jax.tree_util.DictKey(name), record[name]) for name in names], names

        jax.tree_util.register_pytree_with_keys(
            cls, flatten, lambda names, fields: cls(zip(names, fields, strict=True))
        )

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"{type(self).__name__} has no field {name!r}; it holds: {', '.join(self)}.")

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __repr__(self) -> str:
        def brief(field: Any) -> str:
            return f"{field.dtype}{list(field.shape)}" if hasattr(field, "shape") else repr(field)

        return f"{type(self).__name__}({', '.join(f'{name}={brief(field)}' for name, field in self.items())})"

    def replace(self, **fields: Any) -> Self:
        """A copy with these fields set."""
        return type(self)(self | fields)

    def select(self, rows: Any) -> Self:
        """Index the first axis of every field."""

        def pick(field: Any) -> Any:
            if isinstance(rows, int) and isinstance(field, jax.Array) and field.ndim and 0 <= rows < len(field):
                return jax.lax.index_in_dim(field, rows, keepdims=False)  # `[]` would copy the number to the device
            return field[rows]

        return type(self)({name: pick(field) for name, field in self.items()})
