import copy
import dataclasses
import functools
import inspect
import pickle

import pytest
import torch

import tensorpod
from boundary_cases import assert_same, mixed, segments, verdict


def test_it_is_a_frozen_slotted_keyword_only_dataclass(pure):
    struct = pure.Segments(**segments())
    names = ["start", "size", "total", "weights", "hits", "mode"]
    assert [field.name for field in dataclasses.fields(struct)] == names
    assert list(inspect.signature(pure.Segments).parameters) == names
    assert not hasattr(struct, "__dict__")
    assert struct == struct != struct.replace() and len({struct, struct}) == 1
    assert dataclasses.replace(struct, total=10).total == 10
    for name in ("total", "n", "other"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(struct, name, 1)
    with pytest.raises(TypeError):
        pure.Segments(*segments().values())


def test_its_attributes_are_the_closed_list(pure):
    own = {"start", "size", "total", "weights", "hits", "mode", "n", "blocks"}
    public = {name for name in dir(pure.Segments) if not name.startswith("_")} - own
    assert public == set(
        "device validate replace to cpu cuda pin_memory to_dict from_dict save load empty".split()
    )


def test_wrong_keywords_are_type_errors(pure):
    with pytest.raises(TypeError, match="no field 'n': it is computed"):
        pure.Segments(**segments(n=4))
    with pytest.raises(TypeError, match="missing 'start', 'size', 'hits'"):
        pure.Segments(total=1)
    with pytest.raises(TypeError, match="no field 'sise'"):
        pure.Segments(**segments()).replace(sise=1)


def test_repr_shows_dtypes_and_shapes(pure):
    assert repr(pure.Segments(**segments(mode="mean"))) == (
        "Segments(start=int64[4], size=int64[4], total=9, weights=None, hits=int32[5, 3], "
        "mode=Reduce.mean)"
    )


def test_dims_and_derived_values(pure):
    struct = pure.Mixed.from_dict(mixed(heads=4))
    assert (struct.batch, struct.c, struct.count, struct.b, struct.per_head) == ((2, 1), 6, 2, 0, 1)
    assert struct.is_wide is True and struct.segments.blocks == 1
    assert struct.device == torch.device("cpu")
    struct.segments.start.resize_(300)
    assert (struct.segments.n, struct.segments.blocks) == (300, 2)


def test_replace_checks_and_shares(pure):
    struct = pure.Segments(**segments())
    assert struct.replace(total=10).start is struct.start
    assert verdict(struct.replace, size=struct.size[:3]).startswith("Segments.size: expected shape")


def test_values_are_checked_only_by_validate(pure):
    struct = pure.Segments(**segments(total=8))
    assert "fails at [3]" in verdict(struct.validate)
    valid = struct.replace(total=9)
    assert valid.validate() is valid


def test_the_constructor_takes_no_tensor_for_a_scalar(pure):
    fields = segments(total=torch.tensor(9))
    assert verdict(pure.Segments, **fields) == "Segments.total: expected an integer, got Tensor"
    assert pure.Segments.from_dict(fields).total == 9


def test_to_leaves_cpu_fields_and_keeps_layouts(pure):
    struct = pure.Mixed.from_dict(mixed(per_batch=torch.ones(2, 1, 2)))
    moved = struct.to("meta", non_blocking=True).replace()
    assert moved.device.type == "meta" and moved.images[0].is_meta and moved.segments.hits.is_meta
    assert moved.per_batch is struct.per_batch
    assert struct.cpu().values is struct.values
    assert "has no values" in verdict(moved.validate)
    assert verdict(struct.replace, values=moved.values).startswith(
        "Mixed.values: expected device cpu (set by Mixed.segments.start), got meta"
    )


@pytest.mark.parametrize("arguments", [(torch.float64,), (True,), ("cpu", torch.float64)])
def test_to_takes_no_dtype(pure, arguments):
    with pytest.raises(TypeError, match="no dtype"):
        pure.Segments(**segments()).to(*arguments)


def test_to_returns_no_struct_that_breaks_a_rule(pure):
    struct = pure.Shared(rows=torch.ones(2).expand(3, 2), padded=torch.ones(3, 4)[:, :2])
    assert "stride(padded, 0)=2" in verdict(struct.to, "meta")


def test_empty(pure):
    struct = pure.Segments.empty(n=4, total=9, T=torch.float64, present=["weights"])
    assert "weights=float64[9], hits=int32[5, 3], mode=Reduce.sum" in repr(struct)
    assert pure.Segments.empty(n=0, total=0, device="meta").weights is None
    outer = pure.Mixed.empty(segments=struct, batch=(3, 2), c=5, count=2)
    assert (outer.values.dtype, outer.values.shape, len(outer.images)) == (
        torch.float64,
        (3, 2, 9, 5),
        2,
    )
    outer = pure.Mixed.empty(
        segments={"n": 1, "total": 2}, batch=(), c=1, count=0, T=torch.bfloat16
    )
    assert "values=bfloat16[2, 1]" in repr(outer)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"total": 1}, "Segments.n: missing"),
        ({"n": 1}, "Segments.total: missing"),
        ({"n": -1, "total": 1}, "Segments.n: expected an extent of 0 or more, got -1"),
        ({"n": 1, "total": 2**40, "present": ["weights"]}, 'rule "total < 2**40" fails'),
        ({"n": 1, "total": -1, "present": ["weights"]}, "Segments.weights: shape [total] = [-1]"),
        ({"n": 1, "total": 1, "present": ["weight"]}, 'present names "weight"'),
        ({"n": 1, "total": 1, "T": torch.int8}, "Segments.T: expected dtype T (float32 or"),
    ],
)
def test_empty_refuses(pure, arguments, message):
    assert message in verdict(pure.Segments.empty, **arguments)


def test_a_subclass_keeps_its_type_and_crosses(pods, native):
    class Mixin:
        def last(self):
            return self.n - 1

    class Mine(Mixin, pods.Segments):
        @functools.cached_property
        def end(self):
            return self.start + self.size

    struct = Mine(**segments())
    made = [
        struct.replace(total=10),
        struct.to("meta"),
        Mine.empty(n=1, total=1),
        Mine.from_dict(segments()),
    ]
    assert {type(x) for x in [*made, copy.copy(struct), copy.deepcopy(struct)]} == {Mine}
    assert (struct.last(), struct.end[-1], native.itemsize(struct)) == (3, 9, 4)


def test_a_subclass_that_is_a_dataclass_again_is_still_checked(pure):
    @dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
    class Mine(pure.Segments):
        def __post_init__(self):
            object.__setattr__(self, "label", self.mode.name)

    assert Mine(**segments()).to("meta").label == "sum"
    assert Mine(**segments(mode="max")).mode is pure.Reduce.max
    assert verdict(Mine, **segments(total=1.5)) == "Segments.total: expected an integer, got float"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"__annotations__": {"extra": int}}, "adds the field 'extra'"),
        ({"__slots__": ("extra",)}, "adds the field 'extra'"),
        ({"start": None}, "shadows the field 'start'"),
        ({"n": property(len)}, "shadows the field 'n'"),
    ],
)
def test_a_subclass_can_neither_add_nor_shadow_a_field(pure, body, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (pure.Segments,), body)


def test_a_struct_of_another_version_cannot_be_nested(pure):
    spec = copy.copy(pure.Segments._spec)
    spec.fingerprint = "0" * 16
    other = type("Segments", (), {"_spec": spec})()
    with pytest.raises(tensorpod.SchemaMismatchError, match="regenerate"):
        pure.Mixed(**mixed(segments=other))


def test_deepcopy_and_pickle_copy_the_tensors(pure):
    struct = pure.Mixed.from_dict(mixed(modes=["max", "sum"]))
    for copied in (copy.deepcopy(struct), pickle.loads(pickle.dumps(struct))):
        assert_same(copied, struct)
        assert copied.segments.start.data_ptr() != struct.segments.start.data_ptr()


def test_a_pickle_is_keyed_by_name_and_follows_the_schema(pure):
    struct = pure.Mixed.from_dict(mixed(modes=["max", "sum"]))
    state = struct.__reduce_ex__(2)[2]
    assert state["modes"] == ("max", "sum")
    state["pictures"], state["legacy"] = state.pop("images"), 1
    del state["heads"]
    restored = object.__new__(pure.Mixed)
    restored.__setstate__(dict(reversed(state.items())))
    assert_same(restored, struct)
