"""Calls the old and new functions. First: python setup.py build_ext --inplace"""

import torch  # First: it loads the libraries that the extension needs.

# isort: split
import legacy
from generated.segments import Segments

import tensorpod

start, size, values = torch.tensor([0, 2]), torch.tensor([2, 3]), torch.arange(5.0)

fields = {"start": start, "size": size, "values": values}
fields |= {"n": torch.tensor(2), "scale": torch.tensor(2.0)}
print(legacy.longest_before(fields), legacy.longest(fields))

segments = Segments(start=start, size=size, values=values, scale=2.0).validate()
print(legacy.sums_before(start, size, values, 2.0).tolist(), legacy.sums(segments).tolist())

try:
    legacy.longest(fields | {"size": size[:1]})
except tensorpod.ValidationError as error:
    print(error)
