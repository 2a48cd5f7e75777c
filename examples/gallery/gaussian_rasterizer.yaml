# A rasterizer of 3D Gaussians, as in diff-gaussian-rasterization.
structs:
  Settings:
    device: cuda
    fields:
      bg: float32[3]
      campos: float32[3]
      viewmatrix: float32[4, 4]
      projmatrix: float32[4, 4]
      height: int32
      width: int32
      sh_degree: int32
      tan_fov_x: float32
      tan_fov_y: float32
      prefiltered: {dtype: bool, default: false}
      debug: {dtype: bool, default: false}
  Gaussians:
    device: cuda
    fields:
      settings: Settings
      means: float32[p, 3]
      opacities: float32[p, 1]
      sh: float32[p, m, 3] optional
      colors: float32[p, 3] optional
      scales: float32[p, 3] optional
      rotations: {dtype: float32, shape: [p, 4], align: 16, optional: true}
      cov: float32[p, 6] optional
    require:
      - rule: has(sh) != has(colors)
        message: give exactly one of sh and colors
      - rule: has(scales) == has(rotations) != has(cov)
        message: give either scales and rotations, or cov
      - m >= (settings.sh_degree + 1)**2
