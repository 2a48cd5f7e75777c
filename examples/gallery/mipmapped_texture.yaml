# Sampling a mip-mapped texture, as in nvdiffrast.
enums:
  Filter: [nearest, linear, mip_nearest, mip_linear]
  Boundary: [wrap, clamp, zero]
structs:
  Texture:
    device: cuda
    index_bits: 32
    fields:
      levels: {dtype: float32, shape: [n, _, _, c], list: level_count}
      uv: {dtype: float32, shape: [n, h, w, 2], align: 8}
      uv_da: float32[n, h, w, 4] optional
      bias: float32[n, h, w] optional
      out: float32[n, h, w, c] mutable
      filter: {dtype: Filter, default: linear}
      boundary: {dtype: Boundary, default: wrap}
    require:
      - level_count > 0
      - rule: filter < Filter.mip_nearest or has(uv_da) or has(bias)
        message: the mip filters need uv_da or bias
