"""A schema function: straight to C++ where nothing could tell, else through its operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorpod import _flat
from tensorpod._check import Check
from tensorpod._dicts import DictReader
from tensorpod._kinds import normalize
from tensorpod._native import Native
from tensorpod._operator import Signature, define
from tensorpod._spec import Field, Spec, assemble


class Function:
    def __init__(
        self, native: Native, spec: Spec, device: str, writes: Sequence[str], grad: Sequence[str]
    ) -> None:
        self._signature = Signature(native, spec, device, tuple(writes), tuple(grad))
        self._operator = define(self._signature)
        self._name = spec.name
        self._fields = self._signature.arguments
        self._parts = self._signature.parts
        self._writes = bool(writes)
        self.direct = self._first_direct

    def _first_direct(self, *arguments: Any) -> Any:
        """Without an extension the operator still gives shapes, or says how to build one."""
        entry = self._signature.native.find_entry(self._signature.operator_name())
        if entry is None:
            return NotImplemented
        self.direct = entry.direct
        return entry.direct(*arguments)

    def through_operator(self, *arguments: Any) -> Any:
        values = []
        for field, part, value in zip(self._fields, self._parts, arguments, strict=True):
            if part[1] in ("tensor", "written") and not part[3] and isinstance(value, torch.Tensor):
                values.append(value)
            elif part[1] == "struct" and isinstance(value, Mapping):
                values.append(self._from_dict(field, value))
            else:
                values.append(normalize(field, value, self._name))
        tensors: list[torch.Tensor] = []
        written: list[torch.Tensor] = []
        numbers: list[int] = []
        _flat.flatten(self._parts, values, tensors, written, numbers)
        if self._writes:
            return self._operator(tensors, numbers, written)
        return self._operator(tensors, numbers)

    def _from_dict(self, field: Field, fields: Mapping[str, Any]) -> Any:
        spec, path, reader = field.type._spec, f"{self._name}.{field.name}", DictReader()
        values = reader.read(spec, fields, path)
        reader.check_claims(Check().struct(spec, values, path))
        return assemble(field.type, values)
