// Each kernel written three ways: on raw pointers, through views of the same POD, and through
// ATen's packed accessors. nvcc makes GPU kernels of them, and a host compiler makes loops.
#include <ATen/core/TensorAccessor.h>
#include <tensorpod/batch.h>
#include <tensorpod/view.h>

#include <cstdint>
#include <vector>

using tensorpod::AnyShape;
using tensorpod::AnyStrides;
using tensorpod::Contiguous;
using tensorpod::dynamic;
using tensorpod::Shape;
using tensorpod::View;

#ifdef __CUDACC__
#define BODY __device__
#else
#define BODY
#endif

template <class T, size_t Rank>
using Accessor = at::PackedTensorAccessor64<T, Rank>;

// What the host's loops work on: two images of [h, w, 3] floats.
struct Inputs {
  const float* in;
  float* out;
  int64_t sizes[3];
  int64_t strides[3];
};

// A kernel is its parameters, the size of its grid, and what it does at one point of the grid.

struct Line {
  const float* in;
  float* out;
  int64_t n;

  explicit Line(const Inputs& a) : in(a.in), out(a.out), n(a.sizes[0] * a.strides[0]) {}
  BODY int64_t rows() const { return 1; }
  BODY int64_t columns() const { return n; }
  BODY void raw(int64_t, int64_t x) const { out[x] += 2 * in[x]; }

  BODY void view(int64_t, int64_t x) const {
    View<float, AnyShape<1>>(out, {n})(x) += 2 * View<const float, AnyShape<1>>(in, {n})(x);
  }
};

struct LineAccessors {
  Accessor<const float, 1> in;
  Accessor<float, 1> out;

  explicit LineAccessors(const Inputs& a) : LineAccessors(Line(a), &a.strides[2]) {}
  LineAccessors(const Line& a, const int64_t* stride)
      : in(a.in, &a.n, stride), out(a.out, &a.n, stride) {}
  BODY int64_t rows() const { return 1; }
  BODY int64_t columns() const { return in.size(0); }
  BODY void accessor(int64_t, int64_t x) { out[x] += 2 * in[x]; }
};

// The image kernels flip their input upside down.
template <class Index>
struct Image {
  const float* in;
  float* out;
  Index h, w;

  explicit Image(const Inputs& a) : in(a.in), out(a.out), h(a.sizes[0]), w(a.sizes[1]) {}
  BODY Index rows() const { return h; }
  BODY Index columns() const { return w; }

  template <class T>
  BODY auto view_of(T* data) const {
    return View<T, Shape<dynamic, dynamic, 3>, Contiguous, Index>(data, {h, w, 3});
  }

  BODY void raw(Index y, Index x) const {
    for (Index c = 0; c < 3; ++c) out[(y * w + x) * 3 + c] = 2 * in[((h - 1 - y) * w + x) * 3 + c];
  }

  BODY void view(Index y, Index x) const {
    for (Index c = 0; c < 3; ++c) view_of(out)(y, x, c) = 2 * view_of(in)(h - 1 - y, x, c);
  }

  BODY void chained(Index y, Index x) const {
    for (Index c = 0; c < 3; ++c) view_of(out)[y][x][c] = 2 * view_of(in)[h - 1 - y][x][c];
  }
};

// Reads through run-time strides, and writes contiguously.
template <class Index>
struct Strided : Image<Index> {
  using Image<Index>::in;
  using Image<Index>::out;
  using Image<Index>::h;
  using Image<Index>::w;
  Index sy, sx, sc;

  explicit Strided(const Inputs& a)
      : Image<Index>(a), sy(a.strides[0]), sx(a.strides[1]), sc(a.strides[2]) {}

  BODY void raw(Index y, Index x) const {
    for (Index c = 0; c < 3; ++c) {
      out[(y * w + x) * 3 + c] = 2 * in[(h - 1 - y) * sy + x * sx + c * sc];
    }
  }

  BODY void view(Index y, Index x) const {
    const View<const float, Shape<dynamic, dynamic, 3>, AnyStrides<3>, Index> source(in, {h, w, 3},
                                                                                     {sy, sx, sc});
    for (Index c = 0; c < 3; ++c) this->view_of(out)(y, x, c) = 2 * source(h - 1 - y, x, c);
  }
};

struct ImageAccessors {
  Accessor<const float, 3> in;
  Accessor<float, 3> out;

  explicit ImageAccessors(const Inputs& a)
      : in(a.in, a.sizes, a.strides), out(a.out, a.sizes, a.strides) {}
  BODY int64_t rows() const { return in.size(0); }
  BODY int64_t columns() const { return in.size(1); }

  BODY void accessor(int64_t y, int64_t x) {
    for (int64_t c = 0; c < 3; ++c) out[y][x][c] = 2 * in[rows() - 1 - y][x][c];
  }
};

// Gathers the last row of each member. The grid's rows are the members.
struct Members {
  struct Row {
    const float* data;
    int64_t h, w;
  };
  using Images = tensorpod::Batch<const float, Shape<dynamic, dynamic, 3>>;

  const Row* table;
  float* out;
  int64_t count, w;

  explicit Members(const Inputs& a) : out(a.out), count(a.sizes[0]), w(a.sizes[1]) {
    static const std::vector<Row> rows(count, {a.in, a.sizes[0], w});
    table = rows.data();
  }
  BODY int64_t rows() const { return count; }
  BODY int64_t columns() const { return w; }

  BODY void raw(int64_t i, int64_t x) const {
    const Row image = table[i];
    for (int64_t c = 0; c < 3; ++c) {
      out[(i * w + x) * 3 + c] = image.data[((image.h - 1) * image.w + x) * 3 + c];
    }
  }

  BODY void view(int64_t i, int64_t x) const {
    const auto image = Images(table, count).tensor(i);
    const View<float, Shape<dynamic, dynamic, 3>> result(out, {count, w, 3});
    for (int64_t c = 0; c < 3; ++c) result(i, x, c) = image(image.size(0) - 1, x, c);
  }
};

#ifdef __CUDACC__

#define KERNEL(name, Parameters, body)                                         \
  extern "C" __global__ void name##_##body(Parameters k) {                     \
    using Index = decltype(k.rows());                                          \
    const Index y = blockIdx.y;                                                \
    const Index x = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; \
    if (y < k.rows() && x < k.columns()) k.body(y, x);                         \
  }

#else

// Volatile, so that the compiler cannot specialise a loop for one size.
volatile int64_t side = 256;
volatile int64_t unit = 1;

Inputs inputs() {
  static const std::vector<float> in(side * side * 3);
  static std::vector<float> out(in.size());
  return {in.data(), out.data(), {side, side, 3}, {side * 3, unit * 3, unit}};
}

#define KERNEL(name, Parameters, body)                         \
  extern "C" [[gnu::noipa]] void name##_##body(Parameters k) { \
    using Index = decltype(k.rows());                          \
    for (Index y = 0; y < k.rows(); ++y) {                     \
      for (Index x = 0; x < k.columns(); ++x) k.body(y, x);    \
    }                                                          \
  }                                                            \
  [[gnu::constructor]] void run_##name##_##body() { name##_##body(Parameters(inputs())); }

int main() {}  // Each KERNEL has run by now.

#endif

KERNEL(line, Line, raw)
KERNEL(line, Line, view)
KERNEL(line, LineAccessors, accessor)
KERNEL(image, Image<int64_t>, raw)
KERNEL(image, Image<int64_t>, view)
KERNEL(image, Image<int64_t>, chained)
KERNEL(image, ImageAccessors, accessor)
KERNEL(image32, Image<int32_t>, raw)
KERNEL(image32, Image<int32_t>, view)
KERNEL(image32, Image<int32_t>, chained)
KERNEL(strided, Strided<int64_t>, raw)
KERNEL(strided, Strided<int64_t>, view)
KERNEL(strided32, Strided<int32_t>, raw)
KERNEL(strided32, Strided<int32_t>, view)
KERNEL(batch, Members, raw)
KERNEL(batch, Members, view)
