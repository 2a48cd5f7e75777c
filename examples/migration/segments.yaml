structs:
  Segments:
    device: cpu
    fields:
      start: int64[n]
      size: int64[n]
      values: float32[total]
      scale: float64
    require:
      - 0 <= start
      - 0 <= size
      - start + size <= total
