namespace: imaging
dtypes:
  T: [uint8, float32]

functions:
  resize:
    doc: Resize HWC images of different sizes into one tensor, bilinearly. An empty one gives zeros.
    device: any
    args:
      images: {dtype: T, shape: [_, _, c], list: count}
      height: int64
      width: int64
    returns:
      out: float32[count, height, width, c]
    require:
      - height > 0 and width > 0
