"""The names that a field brings with it, and the check that they clash with nothing."""

from collections.abc import Mapping

from tensorpod_codegen.diagnostics import Location, Problems
from tensorpod_codegen.expression import Expr
from tensorpod_codegen.model import Field, Struct
from tensorpod_codegen.names import Scope
from tensorpod_codegen.resolver import constant


def presence_name(field: Field) -> str:
    return f"has_{field.name}"


def view_name(field: Field) -> str:
    return f"{field.name}_view"


def _is_plain_arithmetic(entry: Expr) -> bool:
    plain = ("name", "...", "number", "member", "+", "-", "*", "neg")
    return constant(entry) is not None or all(node.op in plain for node in entry.walk())


def stored_sizes(field: Field) -> dict[int, str]:
    """By shape entry, the extents that a view can't cheaply compute from the dims."""
    entries = enumerate(field.shape or ()) if field.kind == "tensor" else ()
    return {i: f"{field.name}_size{i}" for i, entry in entries if not _is_plain_arithmetic(entry)}


def stored_strides(field: Field) -> dict[int, str]:
    strides = enumerate(field.strides or ()) if field.kind == "tensor" else ()
    return {i: f"{field.name}_stride{i}" for i, stride in strides if stride is None}


def claim_member_names(
    struct: Struct, locations: Mapping[str, Location], outer: Scope, problems: Problems
) -> None:
    scope = Scope(outer)
    for name, member in struct.members.items():
        with problems.collect():
            scope.claim(name, f"the {type(member).__name__.lower()} '{name}'", locations[name])
    for field in struct.fields:
        helpers = [*stored_sizes(field).values(), *stored_strides(field).values()]
        helpers += [presence_name(field)] * field.optional
        helpers += [view_name(field)] * (field.kind == "tensor")
        for name in helpers:
            with problems.collect():
                scope.claim(name, f"a C++ member of '{field.name}'", locations.get(name, field.at))
