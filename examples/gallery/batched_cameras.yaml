# Cameras under any number of batch axes, as in gsplat.
enums:
  CameraModel: [pinhole, ortho, fisheye, ftheta]
  Shutter: [whole_frame, top_to_bottom, left_to_right, bottom_to_top, right_to_left]
structs:
  Distortion:
    fields:
      pixel_to_angle: {dtype: float32, length: 6}
      angle_to_pixel: {dtype: float32, length: 6}
      linear: {dtype: float32, length: 3, default: [1, 0, 0]}
  Cameras:
    device: cuda
    fields:
      means: float32[batch..., n, 3]
      viewmats: float32[batch..., c, 4, 4]
      Ks: float32[batch..., c, 3, 3]
      tile_offsets: int32[batch..., c, th, tw]
      width: int32
      height: int32
      tile_size: {dtype: int32, default: 16}
      model: {dtype: CameraModel, default: pinhole}
      shutter: {dtype: Shutter, default: whole_frame}
      distortion: Distortion
    require:
      - th * tile_size >= height
      - tw * tile_size >= width
