"""No Index that passes validate() makes a kernel leave its memory, under ASan and UBSan."""

import math
import os
import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import toolchain
from tensorpod import ValidationError
from toolchain import ROOT

FLOATS = [math.nan, math.inf, -math.inf, 0.0, -1.0, 0.5, 2.0, 1e-45, 3e38, -3e38]


class SanitizerError(Exception):
    pass


@pytest.fixture(scope="module")
def program():
    flags = ["-std=c++20", f"-I{ROOT / 'generated'}", f"-I{ROOT / 'csrc' / 'index'}"]
    flags += [*toolchain.WARNINGS, *toolchain.SANITIZERS, "-fsanitize=float-cast-overflow"]
    flags += ["-fno-sanitize-recover=all", *toolchain.TORCH_HEADERS]
    source = ROOT / "tests" / "examples" / "run_kernels.cpp"
    return toolchain.program("index-kernels", source, flags, toolchain.TORCH_LIBRARIES)


@contextmanager
def kernels(program, folder, *options):
    """Gives a function that runs the kernels on an Index, and returns the program's answer."""
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([program, *options], text=True, env=environment, **pipes) as process:

        def run(index):
            index.save(folder / "index.pt")
            print(folder / "index.pt", file=process.stdin, flush=True)
            if answer := process.stdout.readline():
                return answer.strip()
            raise SanitizerError(f"{index.to_dict()}\n{process.stderr.read()}")

        yield run


@pytest.fixture
def small(cloud_index, clouds):
    index = cloud_index.build([cloud[:12] for cloud in clouds[1:-1]], voxel=0.3)
    return index.replace(weights=torch.rand(index.total), active=torch.rand(index.total) < 0.9)


def with_element(index, name, position, value):
    tensor = getattr(index, name).clone()
    tensor.view(-1)[position] = value
    return index.replace(**{name: tensor})


def change_an_element(draw, index):
    tensors = {k: v for k, v in index.to_dict().items() if torch.is_tensor(v) and v.numel()}
    name = draw(st.sampled_from(sorted(tensors.keys() - {"active", "weights"})))
    tensor = tensors[name]
    position = draw(st.integers(0, tensor.numel() - 1))
    if tensor.is_floating_point():
        return with_element(index, name, position, draw(st.sampled_from(FLOATS)))
    # Most land beside a bound, where a rule that is off by one would show.
    bounds = [0, int(tensor.view(-1)[position]), index.total, index.cells, 1024, -(2**63), 2**63]
    value = draw(st.sampled_from(bounds)) + draw(st.integers(-1, 1))
    limits = torch.iinfo(tensor.dtype)
    return with_element(index, name, position, min(max(value, limits.min), limits.max))


def cuts(draw, parts, total):
    inner = draw(st.lists(st.integers(0, total), min_size=parts - 1, max_size=parts - 1))
    return torch.tensor([0, *sorted(inner), total])


def recut_the_clouds(draw, index):
    offsets = cuts(draw, index.n, index.total)
    return index.replace(start=offsets[:-1], size=offsets.diff())


def recut_the_cells(draw, index):
    keys = st.one_of(st.integers(-2, 70), st.integers(-(2**31), 2**31 - 1))
    keys = torch.tensor(draw(st.lists(keys, min_size=1, max_size=20)), dtype=torch.int32)
    offsets = cuts(draw, index.n, len(keys))
    return index.replace(
        keys=keys,
        first_point=cuts(draw, len(keys), index.total),
        first_cell=offsets[:-1].flip(0),
        cell_count=offsets.diff().flip(0),
    )


def change_the_options(draw, index):
    return index.replace(
        metric=draw(st.sampled_from(list(type(index.metric)))),
        limit=draw(st.sampled_from([None, 0, 2, 2**63 - 1])),
        weights=None,
        active=None,
    )


@st.composite
def corrupted(draw, index):
    for change in (recut_the_clouds, recut_the_cells, change_the_options):
        if draw(st.booleans()):
            index = change(draw, index)
    for _ in range(draw(st.integers(1, 2))):
        index = change_an_element(draw, index)
    return index


def for_corrupted(index, check):
    # Shrinking would need the program, which a failure has ended.
    @settings(max_examples=300, phases=[Phase.generate], database=None)
    @given(corrupted(index))
    def run(broken):
        if not failures:
            try:
                check(broken)
            except SanitizerError as error:
                failures.append(error)

    failures = []
    run()
    if failures:
        raise failures[0]


def is_valid(index):
    try:
        index.validate()
    except ValidationError:
        return False
    return True


def test_a_validated_index_keeps_the_kernels_in_bounds(program, small, tmp_path):
    outcomes = Counter()
    with kernels(program, tmp_path) as run:

        def check(index):
            answer = run(index)
            assert (answer != "refused") == is_valid(index)
            outcomes[answer if answer in ("refused", "found 0") else "found some"] += 1

        for_corrupted(small, check)
    assert outcomes["found some"] >= 50, outcomes
    assert outcomes["refused"] >= 50, outcomes


def test_the_same_indexes_do_harm_without_the_rules(program, small, tmp_path):
    harm = pytest.raises(SanitizerError, match=r"AddressSanitizer|runtime error")
    with kernels(program, tmp_path, "--trust") as run, harm:
        for_corrupted(small, run)


@pytest.mark.parametrize(
    ("name", "position", "step"),
    [("start", 0, -1), ("size", -1, 1), ("first_cell", 0, -1), ("cell_count", -1, 1)],
)
def test_the_sanitizers_see_an_index_that_is_off_by_one(
    program, small, tmp_path, name, position, step
):
    index = with_element(small, name, position, getattr(small, name)[position] + step)
    assert not is_valid(index)
    harm = pytest.raises(SanitizerError, match="heap-buffer-overflow")
    with kernels(program, tmp_path, "--trust") as run, harm:
        run(index)
