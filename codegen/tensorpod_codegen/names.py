"""Which names can work in Python and in C++, and the names that are made from them."""

import keyword
import re
import sys
from functools import cache
from pathlib import Path

from tensorpod_codegen import limits
from tensorpod_codegen.diagnostics import Location, Problem, quoted

IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

STRUCT_ATTRIBUTES = frozenset(
    "validate replace to cpu cuda pin_memory to_dict from_dict save load empty present "
    "pod visit EmptyOptions mro self cls".split()
)
ENUM_ATTRIBUTES = frozenset({"name", "value", "mro"})
TOP_LEVEL = STRUCT_ATTRIBUTES | frozenset(
    "native bind_functions device args stream visitor path options module annotations "
    "non_blocking "
    "std at c10 tensorpod pybind11 dataclasses str object list dict".split()
)
_ANYWHERE = frozenset(
    "torch typing tuple complex property classmethod size_t "
    "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t".split()
)
_NAMESPACES = frozenset({"std", "at", "c10", "caffe2", "tensorpod", "pybind11"})
_IMPORTED = frozenset({"torch", "tensorpod", "tensorpod_codegen", "pytest", "numpy", "yaml"})


@cache
def _taken(kind: str) -> re.Pattern[str]:
    """One of the lists under reserved/, where `*` stands for any ending."""
    lines = (Path(__file__).parent / "reserved" / f"{kind}.txt").read_text("ascii").splitlines()
    words = [word for line in lines if not line.startswith("#") for word in line.split()]
    return re.compile("|".join(words).replace("*", ".*"))


def check_name(name: str, at: Location, reserved: frozenset[str] = frozenset()) -> str:
    if len(name) > limits.NAME_LENGTH:
        reason = f"it is longer than the limit of {limits.NAME_LENGTH} characters"
    elif not IDENTIFIER.fullmatch(name) or "__" in name:
        reason = "use ASCII letters, digits and single underscores, starting with a letter"
    elif keyword.iskeyword(name):
        reason = "it is a Python keyword"
    elif _taken("keywords").fullmatch(name):
        reason = "it is a C++ keyword"
    elif _taken("macros").fullmatch(name):
        reason = "it is a macro of the C library, Python, torch or CUDA"
    elif name in reserved or name in _ANYWHERE:
        reason = "the generated code uses it"
    else:
        return name
    raise Problem(at, f"{quoted(name)} can't be a name: {reason}")


def check_namespace(namespace: str, at: Location) -> str:
    parts = [check_name(part.strip(), at, _NAMESPACES) for part in namespace.split("::")]
    if _taken("globals").fullmatch(parts[0]):
        raise Problem(
            at, f"the C library or CUDA has a global '{parts[0]}'; try pods::{'::'.join(parts)}"
        )
    return "::".join(parts)


def module_name(stem: str) -> str:
    name = re.sub(r"[-. ]+", "_", stem)
    try:
        check_name(name, Location(), _NAMESPACES)
    except Problem as problem:
        reason = problem.message
    else:
        if name in sys.stdlib_module_names or name in _IMPORTED:
            reason = f"{name}.py would clash with the Python module '{name}'"
        elif _taken("headers").fullmatch(name):
            reason = f"{name}.h would hide the system's header of that name"
        else:
            return name
    raise Problem(Location(), f"rename the file, whose stem names the module: {reason}")


class Scope:
    """The names that one generated scope holds, and what each is for."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self._owners: dict[str, str] = {}
        self._outer = outer._owners if outer else {}

    def claim(self, name: str, owner: str, at: Location) -> None:
        if other := self._owners.get(name) or self._outer.get(name):
            raise Problem(at, f"the name '{name}' is needed for both {other} and {owner}")
        self._owners[name] = owner


def camel_case(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in name.split("_"))
