"""`tensorpod describe`: the layout of each POD."""

from collections.abc import Iterator

from tensorpod_codegen.cpp_pod import pod_of
from tensorpod_codegen.cpp_types import pod_type
from tensorpod_codegen.fingerprint import struct_fingerprint
from tensorpod_codegen.model import Module, Struct


def describe(module: Module) -> str:
    structs = [*module.structs, *(kernel.args for kernel in module.kernels)]
    return "\n\n".join("\n".join(_lines(struct, module)) for struct in structs)


def _lines(struct: Struct, module: Module) -> Iterator[str]:
    pod = pod_of(struct)
    yield (
        f"{module.namespace}::{pod_type(struct)}: {pod.size} bytes, aligned to {pod.align}, "
        f"fingerprint {struct_fingerprint(struct)}"
    )
    width = max(len(member.name) for member in pod.members)
    yield f"  offset    size  {'member':{width}}  type"
    for offset, member in zip(pod.offsets, pod.members, strict=True):
        type = member.type + f"[{member.length}]" * bool(member.length)
        yield f"  {offset:6}  {member.size:6}  {member.name:{width}}  {type}"
    end = pod.offsets[-1] + pod.members[-1].size
    if end < pod.size:
        yield f"  {end:6}  {pod.size - end:6}  (padding)"
