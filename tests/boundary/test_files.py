"""Structs in files. The container itself is tested in tests/csrc/archive and test_archive.py."""

from collections import OrderedDict
from pathlib import Path

import pytest
import torch

import tensorpod
from boundary_cases import assert_same, mixed, segments

FIXTURES = Path(__file__).parent.parent / "released" / "format1"


@pytest.fixture(params=["python", "cpp"])
def load(request, pods, native):
    def in_cpp(path, mmap=False, validate=True):
        return native.load(str(path), mmap, validate)

    return pods.Mixed.load if request.param == "python" else in_cpp


@pytest.fixture(params=["python", "cpp"])
def save(request, pods, native):
    return (
        pods.Mixed.save if request.param == "python" else lambda s, path: native.save(s, str(path))
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my struct é.pt"


def everything(pods):
    """What the format-1 fixtures hold."""
    spare = segments(weights=torch.arange(9.0), mode="mean", hits=torch.ones(5, 8).int()[:, 2:5])
    scalars = {"heads": 3, "scale": 0.25, "phase": 2 - 1j, "causal": True, "modes": ["max", "sum"]}
    return pods.Mixed.from_dict(mixed(spare=spare, **scalars))


@pytest.mark.parametrize("mmap", [False, True])
def test_each_language_reads_what_each_wrote(pods, save, load, path, mmap):
    save(everything(pods), path)
    assert_same(load(path, mmap=mmap), everything(pods))


@pytest.mark.parametrize("writer", ["python", "cpp"])
def test_files_of_format_1_still_open(pods, load, writer):
    assert_same(load(FIXTURES / f"written_by_{writer}.pt"), everything(pods))


def test_torch_reads_a_plain_dict(pods, save, path):
    save(everything(pods), path)
    stored = torch.load(path, weights_only=True)
    fingerprint = pods.Mixed.__tensorpod__[1]
    assert stored["__tensorpod__"] == {"format": 1, "struct": "Mixed", "fingerprint": fingerprint}
    assert (stored["spare"]["mode"], stored["modes"], stored["bags"]) == (
        "mean",
        ["max", "sum"],
        None,
    )
    assert_same(pods.Mixed.from_dict(stored), everything(pods))


def test_a_view_saves_only_its_own_elements(pods, save, path):
    save(pods.Mixed.from_dict(mixed(values=torch.zeros(10**6)[:54].view(9, 6))), path)
    assert path.stat().st_size < 10_000


def test_mmap_copies_nothing_and_is_private(pods, save, load, path):
    save(everything(pods), path)
    struct = load(path, mmap=True)
    mappings = [
        line.split()[0]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if path.parent.name in line
    ]
    ranges = [range(*(int(end, 16) for end in mapping.split("-"))) for mapping in mappings]
    for tensor in torch.utils._pytree.tree_leaves(struct):
        assert any(tensor.data_ptr() in mapped for mapped in ranges)
    struct.values.zero_()
    assert_same(load(path), everything(pods))


def test_a_dict_saved_by_hand_is_laid_out_as_the_schema_says(pods, load, path):
    fields = OrderedDict(mixed(heads=torch.tensor(2), c=torch.tensor(6)))
    expected = pods.Mixed.from_dict(fields)
    fields["values"] = torch.nn.Parameter(fields["values"].mT.contiguous().mT)
    fields["segments"] = segments(hits=torch.zeros(3).int().expand(5, 3), total=torch.tensor([9]))
    torch.save(fields, path)
    struct = load(path)
    assert_same(struct, expected)
    assert struct.values.is_contiguous() and struct.segments.hits.stride() == (3, 1)


def test_a_state_dict_with_submodules_loads(pods, load, path):
    def module(fields):
        holder = torch.nn.Module()
        for name, value in fields.items():
            if isinstance(value, dict | list):
                members = value if isinstance(value, dict) else dict(enumerate(value))
                holder.add_module(name, module(members))
            else:
                holder.register_buffer(str(name), torch.as_tensor(value))
        return holder

    fields = mixed(window=(1, 2))
    torch.save(module(fields).state_dict(), path)
    assert_same(load(path), pods.Mixed.from_dict(fields))


def test_an_old_file_follows_the_schema_by_name(pods, load, path):
    fields = mixed()
    header = {"format": 1, "struct": "Mixed", "fingerprint": "of an earlier schema"}
    fields["pictures"] = fields.pop("images")
    torch.save({"legacy": torch.ones(1), "__tensorpod__": header, **fields}, path)
    assert_same(load(path), pods.Mixed.from_dict(mixed()))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"__tensorpod__": {"format": 1, "struct": "Index"}},
            "it holds the struct Index, not Mixed",
        ),
        (
            {"__tensorpod__": {"format": 2, "struct": "Mixed"}},
            "it has format 2, and this tensorpod reads format 1",
        ),
        ({"__tensorpod__": 1}, "its __tensorpod__ entry is damaged"),
        ({"surprise": 1}, 'Mixed: unknown key "surprise"'),
        ({"segments": {}}, "Mixed.segments.start: missing"),
        ({"pictures": []}, "Mixed.images: given under two names"),
        ({"values": "text"}, "Mixed.values: expected a tensor, got str"),
    ],
)
def test_a_file_of_something_else_is_refused(load, path, changes, cause):
    torch.save(mixed(**changes), path)
    with pytest.raises(tensorpod.FileFormatError) as error:
        load(path)
    assert str(error.value) == f"{path}: {cause}"


@pytest.mark.parametrize("kept", [None, 0, 300])
def test_a_missing_or_cut_file_is_refused_with_its_path(load, path, kept):
    if kept is not None:
        torch.save(mixed(), path)
        path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(tensorpod.FileFormatError, match=f"^{path}: "):
        load(path)


def test_values_are_checked_unless_declined_and_structure_always(load, path):
    torch.save(mixed(segments=segments(total=9, start=torch.tensor([0, -2, 3, 7]))), path)
    with pytest.raises(
        tensorpod.ValidationError,
        match=rf'^{path}: Mixed.segments: rule "0 <= start" fails at \[1\]',
    ):
        load(path)
    assert load(path, validate=False).segments.start[1] == -2
    torch.save(mixed(heads=0), path)
    with pytest.raises(tensorpod.ValidationError, match="heads > 0"):
        load(path, validate=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"values": torch.zeros(9, 6).expand(2**40, 9, 6)}, "expected a contiguous tensor"),
        ({"images": [torch.zeros(6).byte().expand(2**40, 1, 6)]}, "expanded far beyond its size"),
    ],
)
def test_a_small_file_does_not_become_a_huge_tensor(load, path, changes, cause):
    torch.save(mixed(**changes), path)
    with pytest.raises(tensorpod.ValidationError, match=cause):
        load(path)


def test_a_failed_save_leaves_the_old_file(pods, save, load, path):
    struct = everything(pods)
    save(struct, path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        save(struct, path.parent / "no folder" / "x.pt")
    struct.values.untyped_storage().resize_(0)
    with pytest.raises(tensorpod.ValidationError, match="storage"):
        save(struct, path)
    assert_same(load(path), everything(pods))


def test_load_takes_a_device(pods, path):
    everything(pods).save(path)
    assert pods.Mixed.load(path, device="meta").device.type == "meta"


def test_loading_changes_no_value_to_fit_strides_that_overlap(pods, native, path):
    for load in (pods.Shared.load, lambda path: native.load_shared(str(path))):
        torch.save({"rows": torch.tensor([[1.0, 2.0]] * 3)}, path)
        assert load(path).rows.tolist() == [[1, 2]] * 3
        torch.save({"rows": torch.arange(6.0).view(3, 2)}, path)
        with pytest.raises(tensorpod.ValidationError, match=r"rows: expected strides \[0, 1\]"):
            load(path)


def test_a_meta_struct_is_not_saved(pods, path):
    with pytest.raises(tensorpod.ValidationError, match=r"Mixed\.segments\.start: a meta"):
        everything(pods).to("meta").save(path)
