structs:
  Twenty:
    device: cuda
    fields:
      f0: int64[n]
      f1: int64[n]
      f2: int64[n]
      f3: int64[n]
      f4: int64[n]
      f5: int64[n]
      f6: int64[n]
      f7: int64[n]
      f8: int64[n]
      f9: int64[n]
      f10: int64[n]
      f11: int64[n]
      f12: int64[n]
      f13: int64[n]
      f14: int64[n]
      f15: int64[n]
      f16: int64[n]
      f17: int64[n]
      f18: int64[n]
      f19: int64[n]
