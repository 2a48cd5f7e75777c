"""A struct in a pytree, a DataLoader and a checkpoint."""

import io

import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory


def test_leaves_are_the_tensors_that_are_present(scene):
    paths = [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(scene)]
    assert paths == [
        *(".grid.origin", ".grid.density", ".grid.cells"),
        *(".images[0]", ".images[1]", ".type", ".labels"),
    ]


def test_tree_map_to_other_things_than_tensors(scene):
    shapes = pytree.tree_map(lambda tensor: str(list(tensor.shape)), scene)
    assert (shapes.grid.origin, shapes.images, shapes.hits) == ("[3]", ("[1, 2]", "[2, 2]"), None)
    assert shapes.blend is scene.blend


def test_subclass_is_a_pytree(module, scene):
    class Named(module.Grid):
        pass

    doubled = pytree.tree_map(lambda tensor: 2 * tensor, Named(**scene.grid.to_dict()))
    assert type(doubled) is Named and doubled.cells.tolist() == [0, 2]


def test_tree_spec_is_serialised(scene, assert_same):
    leaves, spec = pytree.tree_flatten(scene)
    loaded = pytree.treespec_loads(pytree.treespec_dumps(spec))
    assert_same(pytree.tree_unflatten(leaves, loaded), scene)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_struct_comes_out_of_a_worker(make_scene, assert_same, start):
    scenes = [make_scene(n, count=n) for n in range(4)]
    loader = DataLoader(scenes, None, num_workers=1, multiprocessing_context=start, timeout=200)
    for loaded, scene in zip(loader, scenes, strict=True):
        assert_same(loaded, scene)


def test_pinning_step_of_data_loader_calls_pin_memory(module, scene, monkeypatch):
    monkeypatch.setattr(module.Scene, "pin_memory", lambda struct: ("pinned", struct))
    assert pin_memory({"batch": [scene]}) == {"batch": [("pinned", scene)]}


@pytest.mark.gpu
def test_data_loader_pins_every_tensor(scene, assert_same):
    (loaded,) = DataLoader([scene], None, num_workers=1, pin_memory=True)
    assert all(tensor.is_pinned() for tensor in pytree.tree_leaves(loaded))
    assert_same(loaded, scene)


def test_checkpoint_loads_with_weights_only(scene, assert_same):
    file = io.BytesIO()
    torch.save({"step": 3, "scenes": [scene]}, file)
    file.seek(0)
    assert_same(torch.load(file, weights_only=True)["scenes"][0], scene)
