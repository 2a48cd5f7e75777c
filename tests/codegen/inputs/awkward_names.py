"""Schemas that use the generated code's and the runtimes' own words in every role."""

import yaml

PLAUSIBLE = "T I W A B C D Ks min max size index std count data on no null l O".split()
INTERNAL = """s check frame Slot Frame name fields detail Device Int real type match x x0 T0 value
imag put given owner spec Schema Spec Field View Shape Batch dynamic shared Pod List Kind
Place rule store has at c10 tensorpod object len sum sorted numerator bit_length args stream
function members options math enum_ stdin dtype shape Holder Stream""".split()
NO_TYPES = "std at c10 tensorpod args stream options".split()

# Each role gives a schema for a list of names.
ROLES = {
    "tensor": lambda names: _struct(dict.fromkeys(names, "Elem[n_] optional"), names),
    "scalar": lambda names: _struct(
        {name: {"dtype": "int32", "default": 2} for name in names} | _shaped(names), names
    ),
    "dim": lambda names: _struct(_shaped(names), names),
    "derived": lambda names: _struct(_shaped(names), names, derived=dict.fromkeys(names, "2")),
    "member": lambda names: {
        "enums": {"Choice": names},
        "structs": {
            "Host": {
                "fields": {f"f{i}": {"dtype": "Choice", "default": n} for i, n in enumerate(names)},
                "require": [f"f0 != Choice.{name} + 999" for name in names],
            }
        },
    },
    "struct": lambda names: {
        "structs": {name: {"device": "any", "fields": {"f_": "int8[n_]"}} for name in names}
        | {"Host": {"fields": {f"f{i}": name for i, name in enumerate(names)}}}
    },
    "enum": lambda names: {
        "enums": {name: ["first"] for name in names},
        **_struct({f"f{i}": {"dtype": n, "default": "first"} for i, n in enumerate(names)}, []),
    },
    "variable": lambda names: {
        **_struct({f"f{i}": f"{n}[n_]" for i, n in enumerate(names)}, ["f0"]),
        "dtypes": {"Elem": ["int8"]} | {name: ["float32"] for name in names},
    },
    "function": lambda names: {
        **_struct({"count": "int8"}, []),
        "functions": {
            name: {"device": "cpu", "args": {name: "int8[n_]"}} for name in _apart(names)
        },
    },
    "argument": lambda names: _function(args=dict.fromkeys(names, "int8[n_]")),
    "result": lambda names: _function(returns=dict.fromkeys(["f_", *names], "int8[2]")),
}


def _apart(names):
    """The functions `frame` and `Frame` would both need FrameArgs."""
    return {name.lower(): name for name in names}.values()


def _shaped(names):
    return {f"f{i}": f"int8[{name}, {name} + 1]" for i, name in enumerate(names)}


def _struct(fields, read, **keys):
    host = {"device": "any", "fields": {**fields, "inner_": "Inner"}, **keys}
    host["require"] = [f"{name} >= 0" for name in read]
    inner = {"device": "any", "fields": {"f_": {"dtype": "Elem", "shape": ["_"], "list": "k_"}}}
    return {"dtypes": {"Elem": ["float32"]}, "structs": {"Host": host, "Inner": inner}}


def _function(**keys):
    return {"functions": {"run_": {"device": "cpu", **keys}}}


def schema(role, names):
    return yaml.safe_dump(ROLES[role](list(names)), sort_keys=False)
