namespace: calls
dtypes:
  T: [float32, float64]
enums:
  Mode: {add: 0, subtract: 4}
structs:
  Affine:
    device: any
    fields:
      weight: T[n]
      bias: T[n] optional
      gain: {dtype: float64, default: 1}
      mode: {dtype: Mode, default: add}
  Stack:
    device: any
    fields:
      first: Affine
      second: Affine optional
      terms: {dtype: T, shape: [_], list: parts}
  Counter:
    device: any
    fields:
      keys: int64[n]
      bins: int64
      hits: int64[bins] mutable
      spare: int64[_] mutable optional
    require:
      - bins < 1000
      - 0 <= keys < bins
  Wide:
    device: any
    fields:
      x0: &column float64[n]
      x1: *column
      x2: *column
      x3: *column
      x4: *column
      x5: *column
      x6: *column
      x7: *column
      x8: *column
      x9: *column
      x10: *column
      x11: *column
      x12: *column
      x13: *column
      x14: *column
      x15: *column
      x16: *column
      x17: *column
      x18: *column
      x19: *column
      x20: *column
      x21: *column
      x22: *column
      x23: *column
      x24: *column
      x25: *column
      x26: *column
      x27: *column
      x28: *column
      x29: *column
      x30: *column
      x31: *column
      x32: *column
      x33: *column
      x34: *column
      x35: *column
      x36: *column
      x37: *column
      x38: *column
      x39: *column
      x40: *column
      x41: *column
      x42: *column
      x43: *column
      x44: *column
      x45: *column
      x46: *column
      x47: *column
      x48: *column
      x49: *column
      x50: *column
      x51: *column
      x52: *column
      x53: *column
      x54: *column
      x55: *column
      x56: *column
      x57: *column
      x58: *column
      x59: *column
      x60: *column
      x61: *column
      x62: *column
      x63: *column
      x64: *column
      x65: *column
      x66: *column
      x67: *column
      x68: *column
      x69: *column
functions:
  affine:
    doc: gain * weight * x, plus or minus the bias, times scale.
    device: any
    args:
      layer: Affine
      x: T[layer.n]
      scale: {dtype: float64, default: 1}
    returns:
      y: T[layer.n]
    grad: [x, layer.weight, layer.bias]
  squares:
    doc: The sum of squares of each term, and of the layers' weights; and each term's length.
    device: cpu
    args:
      stack: Stack
    returns:
      sums: {dtype: T, shape: [stack.parts], init: zeros}
      lengths: int64[stack.parts]
      weights: {dtype: T, shape: [], init: zeros}
    grad: [stack.terms, stack.first.weight, stack.second.weight]
  count:
    doc: Counts the keys in hits, and copies the counts into each copy.
    device: cpu
    args:
      counter: Counter
      copies: {dtype: int64, shape: [counter.bins], strides: any, list: k, mutable: true}
    writes: [counter.hits]
  ends:
    device: cpu
    args:
      wide: Wide
    returns:
      product: float64[wide.n]
    grad: [wide.x0, wide.x69]
  echo:
    doc: Its scalars, as the kernel sees them.
    device: cpu
    args:
      flag: {dtype: bool, default: false}
      small: {dtype: int8, default: 0}
      large: {dtype: uint64, default: 0}
      mode: {dtype: Mode, default: add}
      limit: int64 optional
      corner: {dtype: int32, length: 2, default: [0, 0]}
      single: {dtype: float32, default: 0}
      brain: {dtype: bfloat16, default: 0}
      phase: {dtype: complex128, default: 0}
      span: {dtype: float64, length: 2, optional: true}
    returns:
      integers: int64[7]
      reals: float64[6]
  ramp:
    doc: Rows of x * [0, 1, 2, ...], padded to 64 bytes.
    device: cpu
    args:
      x: float64[n]
      width: int64
    returns:
      rows: {dtype: float64, shape: [n, width], strides: [_, 1], align: 64}
    grad: [x]
    require:
      - finite(x)
      - rows < 1000
  first_row:
    device: cpu
    args:
      x: {dtype: float64, shape: [n, c], strides: [0, 1]}
    returns:
      row: float64[c]
    grad: [x]
  meet:
    doc: Returns once this many threads are in the kernel at once. Throws for fewer than one.
    device: cpu
    args:
      threads: int64
