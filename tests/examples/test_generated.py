import sys
from pathlib import Path

import pytest
import torch

from tensorpod import ValidationError
from toolchain import ROOT, run


def test_the_committed_output_is_up_to_date():
    schemas = sorted((ROOT / "schema").glob("*.yaml"))
    assert schemas
    run(
        sys.executable, "-m", "tensorpod", "generate", *schemas, "-o", ROOT / "generated", "--check"
    )


@pytest.fixture
def fields(index):
    colours = torch.randint(256, (index.total, 3), dtype=torch.uint8)
    return {**index.to_dict(), "metric": "euclidean", "colours": colours}


def test_an_added_field_reaches_python_and_cpp(coloured_module, fields):
    coloured = coloured_module.Index(**fields)
    assert coloured.colours is fields["colours"]
    assert coloured_module.native.blue(coloured, 7) == fields["colours"][7, 2]


def test_both_validators_check_an_added_field(coloured_module, fields):
    fields["colours"] = fields["colours"][1:]
    with pytest.raises(ValidationError, match=r"Index\.colours: expected shape") as in_python:
        coloured_module.Index(**fields)
    for function in (coloured_module.native.validate, lambda d: coloured_module.native.blue(d, 0)):
        with pytest.raises(ValidationError) as in_cpp:
            function(fields)
        assert str(in_cpp.value) == str(in_python.value)


def test_the_generated_tests_break_an_added_field(coloured_module):
    folder = Path(coloured_module.__file__).parent
    options = ["-v", "-k", "colours", "-p", "no:cacheprovider"]
    report = run(sys.executable, "-m", "pytest", "test_coloured.py", *options, cwd=folder)
    assert "[Index-colours-dtype] PASSED" in report
