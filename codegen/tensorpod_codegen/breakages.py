"""The ways in which the generated tests break each field (see tensorpod._v1_testing)."""

from collections import Counter
from collections.abc import Iterator

from tensorpod_codegen.model import Enum, Field, Infer, Struct


def breakages(struct: Struct) -> Iterator[tuple[Field, list[str]]]:
    setters = {(s.field.name, s.axis) for s in struct.steps if isinstance(s, Infer)}
    required = [f for f in struct.fields if f.kind == "tensor" and not f.optional]
    uses = Counter(text for f in required for text in set(map(str, f.shape or ())))
    sharers = sum(f.device != "cpu" for f in required)
    for field in struct.fields:
        ways = ["kind"] + ["missing"] * (not field.optional and field.default is None)
        if field.shape is not None:
            is_required = field.kind == "tensor" and not field.optional
            ways += _tensor_ways(field)
            ways += ["device"] * (field.device != "cpu" and sharers > is_required)
            for position, entry in enumerate(field.shape):
                if entry.op in ("_", "..."):
                    continue
                if (field.name, field.axis(position)) not in setters:
                    ways.append(f"extent {field.axis(position)}")
                elif uses[str(entry)] > is_required:
                    ways.append(f"dim {field.axis(position)}")
        elif field.kind == "scalar":
            has_range = isinstance(field.type, Enum) or field.dtypes[0].category != "bool"
            ways += ["range"] * has_range + ["length"] * bool(field.length)
        yield field, ways


def _tensor_ways(field: Field) -> list[str]:
    ways = ["dtype", "sparse", "storage"] + ["rank"] * (field.variadic is None)
    if field.shape and (field.strides is None or any(s is not None for s in field.strides)):
        ways.append("strides")
    return ways + ["align"] * (field.align > 1 or all(dtype.size > 1 for dtype in field.dtypes))
