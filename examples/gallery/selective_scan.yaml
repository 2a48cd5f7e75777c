# The selective scan of a state-space model, as in mamba.
dtypes:
  I: [float32, float16, bfloat16]
  W: [float32, complex64]
structs:
  SelectiveScan:
    device: cuda
    fields:
      u: &sequence {dtype: I, shape: [b, d, l], strides: [_, _, 1]}
      delta: *sequence
      z: {<<: *sequence, optional: true}
      A: {dtype: W, shape: [d, n], strides: any}
      B: &grouped {dtype: I, shape: [b, g, n, l], strides: [_, _, _, 1]}
      C: *grouped
      D: float32[d] optional
      delta_bias: float32[d] optional
      x: W[b, d, ceil_div(l, 2048), 2 * n] mutable
      delta_softplus: {dtype: bool, default: false}
    require:
      - n <= 256
      - g > 0
      - d % g == 0
