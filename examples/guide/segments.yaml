namespace: demo
dtypes:
  T: [float32, float64]
enums:
  Reduce: [sum, mean, max]
structs:
  Segments:
    device: any
    fields:
      start: int64[n]
      size: int64[n]
      total: int64
      weights: T[total] optional
      hits: {dtype: int32, shape: [n], mutable: true}
      mode: {dtype: Reduce, default: sum}
    derived:
      blocks: ceil_div(n, 256)
    require: [0 <= start, 0 <= size, start + size <= total]
