"""Arguments as an operator takes them: lists of tensors and one of integers, whatever the schema.

The integers say what is present, how long each list is, and give the scalars. A float travels as
a rank-0 tensor, since torch.compile would specialise on each value of a float argument.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from tensorpod._spec import UNKNOWN, Field, assemble
from tensorpod._tracing import is_static


class Part(NamedTuple):
    """One field in the flat order. Plain values only: torch.compile then guards it as a constant."""

    name: str
    form: str  # tensor, written, int, uint64, bool, float, complex or struct
    optional: bool
    repeated: bool
    parts: "tuple[Any, ...]"


def plan(fields: Sequence[Field], writes: Collection[str], prefix: str = "") -> tuple[Any, ...]:
    parts = []
    for field in fields:
        path, inner = prefix + field.name, ()
        if field.kind == "struct":
            form, inner = "struct", plan(field.type._spec.fields, writes, f"{path}.")  # type: ignore[assignment]
        elif field.kind != "scalar":
            form = "written" if path in writes else "tensor"
        elif field.is_enum:
            form = "int"
        elif field.type.is_floating_point or field.type.is_complex:
            form = "complex" if field.type.is_complex else "float"
        else:
            form = {torch.bool: "bool", torch.uint64: "uint64"}.get(field.type, "int")
        repeated = bool(field.count or field.length)
        parts.append(tuple(Part(field.name, form, field.optional, repeated, inner)))
    return tuple(parts)


def flatten(
    parts: tuple[Any, ...],
    values: Sequence[Any],
    tensors: list[torch.Tensor],
    written: list[torch.Tensor],
    numbers: list[int],
) -> None:
    for (_, form, optional, repeated, inner), value in zip(parts, values, strict=True):
        if optional:
            numbers.append(0 if value is None else 1)
            if value is None:
                continue
        if repeated:
            numbers.append(len(value))
        for item in value if repeated else (value,):
            if form == "tensor":
                tensors.append(item)
            elif form == "written":
                written.append(item)
            elif form == "struct":
                flatten(
                    inner, [getattr(item, part[0]) for part in inner], tensors, written, numbers
                )
            elif form == "float":
                tensors.append(_boxed(item))
            elif form == "complex":
                tensors += [_boxed(item.real), _boxed(item.imag)]
            elif form == "bool":
                numbers.append(1 if item else 0)
            elif form == "uint64" and is_static(item) and item >= 2**63:
                numbers.append(item - 2**64)
            else:
                numbers.append(item + 0)  # a plain int, also of an enum's member


def _boxed(value: float) -> torch.Tensor:
    return torch.ones((), dtype=torch.float64, device="cpu") * value


@dataclass
class Unflatten:
    """Gives unchecked values back. Without `real` tensors, floats come back as UNKNOWN."""

    tensors: Iterator[Any]
    written: Iterator[Any]
    numbers: Iterator[Any]
    real: bool

    def values(self, fields: Sequence[Field], parts: tuple[Any, ...]) -> list[Any]:
        values: list[Any] = []
        for field, (_, form, optional, repeated, inner) in zip(fields, parts, strict=True):
            if optional and not next(self.numbers):
                values.append(None)
            elif repeated:
                count = next(self.numbers)
                values.append(tuple(self._item(field, form, inner) for _ in range(count)))
            else:
                values.append(
                    next(self.tensors) if form == "tensor" else self._item(field, form, inner)
                )
        return values

    def _item(self, field: Field, form: str, inner: tuple[Any, ...]) -> Any:
        if form in ("tensor", "written"):
            return next(self.tensors if form == "tensor" else self.written)
        if form == "struct":
            spec = field.type._spec
            values = self.values(spec.fields, inner)
            return assemble(field.type, dict(zip(spec.by_name, values, strict=True)))
        if form in ("float", "complex"):
            boxes = [next(self.tensors) for _ in range(1 + (form == "complex"))]
            if not self.real:
                return UNKNOWN
            return complex(*map(float, boxes)) if form == "complex" else float(boxes[0])
        number = next(self.numbers)
        if form == "bool":
            return bool(number != 0)
        if field.is_enum:
            return field.type(int(number))
        return number % 2**64 if form == "uint64" and is_static(number) else number
