# The other files here are tensorpod 0.1's output for this schema. Never regenerate them.
dtypes:
  T: [float32, float64]
enums:
  Sign: [plus, minus]
structs:
  Inner:
    device: any
    index_bits: 32
    fields:
      offsets: int32[b + 1]
      sign: {dtype: Sign, default: plus, renamed_from: [mode]}
    require: ["offsets[0] == 0", sorted(offsets), "sum(offsets[1:]) < 100"]
  Outer:
    device: any
    fields:
      inner: Inner
      table: {dtype: T, shape: [batch..., c], optional: true}
      rows: {dtype: uint8, shape: [_, c], strides: [_, 1], list: count}
      hits: {dtype: int64, shape: [_], strides: any, align: 8, mutable: true}
      window: {dtype: float32, length: 2, default: [0.5, 2]}
    derived:
      half: ceil_div(c, 2)
    require:
      - rule: c < 9 or not has(table)
        message: too wide
      - rows < 200
      - finite(table)
functions:
  signed_copy:
    device: cpu
    args:
      inner: Inner
      x: T[inner.b]
    returns:
      y: T[inner.b]
    grad: [x]
