// One output pixel, for host and device.
#pragma once

#include "resize.h"

namespace imaging {

// The two source pixels around an output pixel's centre, along one axis.
struct Taps {
  int64_t first;
  int64_t second;
  float fraction;  // The weight of the second.
};

TENSORPOD_HOST_DEVICE inline Taps taps(int64_t position, int64_t out_size, int64_t in_size) {
  const float scale = static_cast<float>(in_size) / static_cast<float>(out_size);
  const float centre = (static_cast<float>(position) + 0.5F) * scale - 0.5F;
  const int64_t last = in_size - 1;
  if (centre <= 0) return {0, 0, 0};
  const auto first = static_cast<int64_t>(centre);
  if (first >= last) return {last, last, 0};
  return {first, first + 1, centre - static_cast<float>(first)};
}

TENSORPOD_HOST_DEVICE inline float blend(float from, float to, float fraction) {
  return from + (to - from) * fraction;
}

template <class T>
TENSORPOD_HOST_DEVICE int64_t pixel_count(const ResizeArgs<T>& a) {
  return a.count * a.height * a.width;
}

template <class T>
TENSORPOD_HOST_DEVICE void resize_pixel(const ResizeArgs<T>& a, int64_t pixel) {
  const int64_t column = pixel % a.width;
  const int64_t row = pixel / a.width % a.height;
  const int64_t member = pixel / a.width / a.height;
  const auto image = a.images.tensor(member);  // Reads the table of members once.
  const auto out = a.out_view()[member][row][column];
  if (image.numel() == 0) {
    for (int64_t c = 0; c < a.c; ++c) out(c) = 0;
    return;
  }
  const Taps y = taps(row, a.height, image.size(0));
  const Taps x = taps(column, a.width, image.size(1));
  for (int64_t c = 0; c < a.c; ++c) {
    const float top = blend(image(y.first, x.first, c), image(y.first, x.second, c), x.fraction);
    const float low = blend(image(y.second, x.first, c), image(y.second, x.second, c), x.fraction);
    out(c) = blend(top, low, y.fraction);
  }
}

}  // namespace imaging
