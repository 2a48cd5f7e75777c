structs:
  Ranges:
    device: cpu
    fields:
      start: int64[n]
      size: int64[n]
      total: int64
    require:
      - 0 <= start
      - 0 <= size
      - start + size <= total
  Indices:
    device: cpu
    fields:
      index: int32[n]
      weight: float32[n]
      rows: int64
    require:
      - 0 <= index < rows
      - finite(weight)
  Offsets:
    device: cpu
    fields:
      offsets: int64[n + 1]
      total: int64
    require:
      - offsets[0] == 0
      - sorted(offsets)
      - offsets[-1] <= total
