structs:
  Summary:
    doc: What the program makes of an Index.
    device: cpu
    fields:
      centroids: {dtype: float32, shape: [cells, 3], mutable: true, doc: Each cell's mean point.}
