# A paged key-value cache, as in FlashInfer.
dtypes:
  Data: [float16, bfloat16, float8_e4m3fn]
  Id: [int32, int64]
structs:
  PagedKvCache:
    device: cuda
    fields:
      k: &pages {dtype: Data, shape: [pages, page, h, d], strides: [_, _, _, 1], mutable: true}
      v: *pages
      indices: Id[nnz]
      indptr: Id[b + 1]
      last_page_len: Id[b]
      rope_offset: Id[b] optional
    require:
      - indptr[0] == 0
      - sorted(indptr)
      - indptr[-1] == nnz
      - 1 <= last_page_len <= page
      - 0 <= indices < pages
