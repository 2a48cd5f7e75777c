version: 1
namespace: demo
dtypes:
  T: [float32, float64, bfloat16]
enums:
  Reduce: [sum, mean, max]
structs:
  Segments:
    doc: Segments of a packed array.
    device: any
    fields:
      start: int64[n]
      size: int64[n]
      total: int64
      weights: T[total] optional
      hits: {dtype: int32, shape: [n + 1, 3], mutable: true, strides: [_, 1], align: 16}
      mode: {dtype: Reduce, default: sum}
    derived:
      blocks: ceil_div(n, 256)
    require:
      - total < 2**40
      - start + size <= total
      - rule: mode != Reduce.max or not has(weights)
        message: max takes no weights
  Scene:
    device: any
    index_bits: 32
    fields:
      segments: Segments optional
      images: {dtype: T, shape: [_, _, c], list: count}
      poses: float32[batch..., c, 4]
      gains: {dtype: float32, length: 2, default: [1, 2]}
functions:
  segment_sum:
    device: any
    args:
      index: Segments
      values: T[index.total, c]
    returns:
      out: {dtype: T, shape: [index.n, c], init: zeros}
    grad: [values]
