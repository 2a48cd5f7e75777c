// Views and batches, with nothing of torch.
#include <tensorpod/batch.h>
#include <tensorpod/view.h>

#include <cstring>

#include "check.h"
#include "run_case.h"

#ifndef __CUDACC__
struct int2 {
  int x, y;
};
struct int3 {
  int x, y, z;
};
struct int4 {
  int x, y, z, w;
};
#endif

using tensorpod::AnyShape;
using tensorpod::AnyStrides;
using tensorpod::Batch;
using tensorpod::Contiguous;
using tensorpod::dynamic;
using tensorpod::Shape;
using tensorpod::Strides;
using tensorpod::View;

using Image = View<int, Shape<dynamic, dynamic, 3>>;
using Images = Batch<int, Shape<dynamic, tensorpod::shared, 3>>;
using ConstImage = View<const int, Shape<dynamic, dynamic, 3>>;
using ConstImages = Batch<const int, Shape<dynamic, tensorpod::shared, 3>>;

static_assert(std::is_same_v<AnyShape<2>, Shape<dynamic, dynamic>>);
static_assert(std::is_same_v<AnyStrides<0>, Strides<>>);

// Only what varies is stored, whether or not bounds are checked.
static_assert(sizeof(View<int, Shape<>>) == 8);
static_assert(sizeof(View<int, Shape<4, 3>, Strides<8, 2>>) == 8);
static_assert(sizeof(Image) == 24);
static_assert(sizeof(View<int, AnyShape<3>, Strides<dynamic, 3, 1>, int32_t>) == 24);
static_assert(sizeof(Batch<int, AnyShape<8>, AnyStrides<8>>) == 16);
static_assert(sizeof(Batch<char, Shape<tensorpod::shared>, Contiguous, int32_t>) == 16);
static_assert(sizeof(Images) == 24);

template <class T>
constexpr bool is_plain = std::is_trivially_default_constructible_v<T> &&
                          std::is_trivially_copyable_v<T> && std::is_standard_layout_v<T>;
static_assert(is_plain<Image> && is_plain<Images> && is_plain<tensorpod::Device>);

static_assert(std::is_convertible_v<Image, ConstImage>);
static_assert(std::is_convertible_v<Images, ConstImages>);
static_assert(!std::is_constructible_v<Image, ConstImage>);
static_assert(!std::is_constructible_v<Images, ConstImages>);
static_assert(std::is_same_v<decltype(ConstImage{}[0][0][0]), const int&>);
static_assert(std::is_same_v<decltype(ConstImages().tensor(0)), ConstImage>);
static_assert(std::is_same_v<decltype(Image{}[0]), View<int, Shape<dynamic, 3>>>);

template <class V, class S, class = void>
constexpr bool takes = false;
template <class V, class S>
constexpr bool takes<V, S, std::void_t<decltype(V{}[S{}])>> = true;
static_assert(takes<Image, int3> && !takes<Image, int2> && !takes<Image, int4>);
static_assert(takes<Images, int4> && !takes<Images, int3>);
static_assert(!takes<View<int, AnyShape<1>>, float>);

static_assert(tensorpod::Device{-1}.is_cpu() && !tensorpod::Device{-1}.is_cuda());
static_assert(tensorpod::Device{0}.is_cuda() && !tensorpod::Device{0}.is_cpu());
static_assert(tensorpod::Stream() == nullptr);

namespace {

// Every way to reach an element of a [2, 4, 3] view agrees with the strides.
template <class V>
TENSORPOD_HOST_DEVICE void check_addresses(V v, const int* data, int s0, int s1, int s2) {
  EXPECT(v.data() == data && v.ptr() == data && v.numel() == 24);
  EXPECT(v.size(0) == 2 && v.size(1) == 4 && v.size(2) == 3 && v.size(-3) == 2);
  EXPECT(v.stride(0) == s0 && v.stride(1) == s1 && v.stride(2) == s2 && v.stride(-1) == s2);
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 4; ++j) {
      for (int k = 0; k < 3; ++k) {
        const int offset = i * s0 + j * s1 + k * s2;
        const int* expected = data + offset;
        EXPECT(&v(i, j, k) == expected && v.ptr(i, j, k) == expected);
        EXPECT(&v[i][j][k] == expected && &v[i](j, k) == expected);
        EXPECT(&v[{k, j, i}] == expected && &v[int3{k, j, i}] == expected);
        EXPECT(&v[i][int2{k, j}] == expected);
      }
      EXPECT(v.ptr(i, j) == &v(i, j, 0));
    }
    EXPECT(v.ptr(i) == &v(i, 0, 0));
  }
}

TENSORPOD_HOST_DEVICE void contiguous(int* data) {
  check_addresses(Image(data, {2, 4, 3}), data, 12, 3, 1);
  check_addresses(Image(data, {2, 4, 3}, {12, 3, 1}), data, 12, 3, 1);
  check_addresses(View<int, Shape<2, 4, 3>>(data), data, 12, 3, 1);
  check_addresses(View<int, Shape<2, dynamic, 3>, Contiguous, int32_t>(data, {2, 4, 3}), data, 12,
                  3, 1);
}

TENSORPOD_HOST_DEVICE void strided(int* data) {
  check_addresses(View<int, AnyShape<3>, AnyStrides<3>>(data, {2, 4, 3}, {1, 2, 8}), data, 1, 2, 8);
  check_addresses(View<int, Shape<2, 4, 3>, Strides<40, 8, 2>>(data), data, 40, 8, 2);
  using Mixed = View<int, Shape<dynamic, 4, dynamic>, Strides<dynamic, 5, dynamic>, int32_t>;
  check_addresses(Mixed(data, {2, 4, 3}, {0, 5, 1}), data, 0, 5, 1);
  check_addresses(Mixed(data + 50, {2, 4, 3}, {-30, 5, -1}), data + 50, -30, 5, -1);
}

TENSORPOD_HOST_DEVICE void read_only(int* data) {
  const View<int, AnyShape<3>, AnyStrides<3>> writable(data, {2, 4, 3}, {1, 2, 8});
  const View<const int, AnyShape<3>, AnyStrides<3>> readable = writable;
  writable(1, 2, 1) = 7;
  EXPECT(readable(1, 2, 1) == 7);
  check_addresses(readable, data, 1, 2, 8);
}

TENSORPOD_HOST_DEVICE void constants(int* data) {
  const Image v(data, {data[0] + 2, data[0] + 4, 3});
  static_assert(v.size(2) == 3 && v.stride(1) == 3 && v.stride(2) == 1);
  EXPECT(v.stride(0) == 12);
}

TENSORPOD_HOST_DEVICE void integer_types(int* data) {
  const auto rows = static_cast<size_t>(data[0]) + 2;
  const auto columns = static_cast<uint8_t>(data[0] + 4);
  const View<int, AnyShape<3>, AnyStrides<3>, int32_t> v(data, {rows, columns, 3LL},
                                                         {rows * 6, 3U, int16_t{1}});
  EXPECT(&v(rows - 1, uint8_t{2}, 1LL) == data + 19 && &v[{1U, 2LL, rows - 1}] == data + 19);
}

TENSORPOD_HOST_DEVICE void ranks(int* data) {
  const View<int, Shape<>> scalar(data + 1);
  const View<const int, Shape<>> readable = scalar;
  EXPECT(&scalar() == data + 1 && scalar.numel() == 1 && readable.ptr() == data + 1);
  EXPECT(View<int, Shape<>, Strides<>>(data, {}, {}).data() == data);
  const View<int, AnyShape<1>> line(data, {5});
  EXPECT(&line[4] == data + 4 && &line(4) == data + 4);
  const View<int, AnyShape<4>> four(data, {2, 3, 4, 5});
  EXPECT(&four[int4{4, 1, 2, 1}] == &four(1, 2, 1, 4) && &four[{4, 1, 2, 1}] == data + 109);
  const View<int, AnyShape<16>> deep(data, {2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 1, 2, 1, 1, 5});
  EXPECT(&deep(1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 1, 0, 0, 3) == data + 58);
  EXPECT(deep.numel() == 60 && deep.stride(5) == 10 && deep[1].size(14) == 5);
}

TENSORPOD_HOST_DEVICE void empty(int* data) {
  const Image none(nullptr, {4, 0, 3});
  EXPECT(none.numel() == 0 && none.data() == nullptr && none[3].numel() == 0);
  const int big = data[0] + 1000000;
  EXPECT(View<int, AnyShape<3>, Contiguous, int32_t>(nullptr, {big, big, 0}).numel() == 0);
  EXPECT(View<int, AnyShape<3>, Contiguous, int32_t>(nullptr, {0, big, big}).numel() == 0);
  EXPECT(Images(nullptr, 0, {0, 0, 3}).size() == 0);
}

TENSORPOD_HOST_DEVICE void meaningless_strides(int* data) {
  using Rows = View<int, AnyShape<2>, Strides<8, 1>>;
  EXPECT(Rows(data, {1, 4}, {99, 1}).ptr(0, 3) == data + 3);
  EXPECT(Rows(data, {5, 0}, {99, 7}).numel() == 0);
}

// The tables below are written out byte by byte, since their format is an interface.
template <class... Values>
TENSORPOD_HOST_DEVICE void write_row(unsigned char* row, Values... values) {
  ((memcpy(row, static_cast<const void*>(&values), sizeof values), row += sizeof values), ...);
}

TENSORPOD_HOST_DEVICE void batch(int* data) {
  alignas(8) unsigned char table[3 * 16];
  write_row(table, data, int64_t{1});
  write_row(table + 16, static_cast<int*>(nullptr), int64_t{0});
  write_row(table + 32, data + 20, int64_t{2});
  const Images b(table, 3, {-1, 4, -1});
  EXPECT(b.size() == 3 && b.tensor(0).size(0) == 1 && b.tensor(1).numel() == 0);
  check_addresses(b.tensor(2), data + 20, 12, 3, 1);
  EXPECT(b.ptr(2) == data + 20 && b.ptr(2, 1) == data + 32 && b.ptr(2, 1, 3) == data + 41);
  EXPECT(&b(2, 1, 3, 2) == data + 43);
  EXPECT(&b[{2, 2, 3, 1}] == data + 43 && &b[int4{2, 2, 3, 1}] == data + 43);
  const ConstImages readable = b;
  b(0, 0, 3, 1) = 5;
  EXPECT(readable.size() == 3 && readable(0, 0, 3, 1) == 5 && data[10] == 5);
}

TENSORPOD_HOST_DEVICE void strided_batch(int* data) {
  alignas(8) unsigned char table[2 * 24];  // 20 bytes a row, and padding.
  write_row(table, data, 1, 0, 0);
  write_row(table + 24, data + 1, 4, 40, 2);
  using Mixed = Batch<int, Shape<tensorpod::shared, dynamic, tensorpod::shared>,
                      Strides<dynamic, 8, dynamic>, int32_t>;
  check_addresses(Mixed(table, 2, {2, 0, 3}).tensor(1), data + 1, 40, 8, 2);
}

TENSORPOD_HOST_DEVICE void batch_ranks(int* data) {
  alignas(8) unsigned char table[2 * 8];
  write_row(table, data, data + 10);
  EXPECT(&Batch<int, Shape<>>(table, 2)(1) == data + 10);
  EXPECT(&Batch<int, Shape<5>>(table, 2)[int2{1, 4}] == data + 14);
  EXPECT(&Batch<int, Shape<2, 5>>(table, 2)[int3{1, 4, 1}] == data + 19);
}

#ifdef TENSORPOD_BOUNDS_CHECK  // Mistakes, each of which must stop the program.

TENSORPOD_HOST_DEVICE void past_the_end(int* data) { Image(data, {2, 4, 3})(1, 4, 0) = 1; }
TENSORPOD_HOST_DEVICE void negative(int* data) { *Image(data, {2, 4, 3}).ptr(-1) = 1; }
TENSORPOD_HOST_DEVICE void chained(int* data) { Image(data, {2, 4, 3})[0][0][3] = 1; }
TENSORPOD_HOST_DEVICE void subscript(int* data) { Image(data, {2, 4, 3})[{3, 0, 0}] = 1; }
TENSORPOD_HOST_DEVICE void bad_axis(int* data) { *data = Image(data, {2, 4, 3}).size(3) > 0; }
TENSORPOD_HOST_DEVICE void fixed_extent(int* data) { *Image(data, {2, 4, 4}).data() = 1; }
TENSORPOD_HOST_DEVICE void negative_extent(int* data) { *Image(data, {-2, 4, 3}).data() = 1; }

TENSORPOD_HOST_DEVICE void fixed_stride(int* data) {
  *Image(data, {2, 4, 3}, {12, 4, 1}).data() = 1;
}

TENSORPOD_HOST_DEVICE void wide_coordinate(int* data) {
  View<int, Shape<4>, Contiguous, int32_t>{data}[4294967296] = 1;
}

TENSORPOD_HOST_DEVICE void wide_extent(int* data) {
  *View<int, AnyShape<1>, Contiguous, int32_t>(data, {4294967296}).data() = 1;
}

TENSORPOD_HOST_DEVICE void wide_count(int* data) {
  *data = Batch<int, Shape<>, Contiguous, int32_t>(data, 4294967296).size();
}

TENSORPOD_HOST_DEVICE void bad_member(int* data) {
  alignas(8) unsigned char table[8];
  write_row(table, data);
  Batch<int, Shape<4>>(table, 1)(1, 0) = 1;
}

TENSORPOD_HOST_DEVICE void inside_member(int* data) {
  alignas(8) unsigned char table[16];
  write_row(table, data, int64_t{2});
  Images(table, 1, {0, 4, 3})(0, 2, 0, 0) = 1;
}

#endif

}  // namespace

int main(int argc, char** argv) {
  CASE(contiguous);
  CASE(strided);
  CASE(read_only);
  CASE(constants);
  CASE(integer_types);
  CASE(ranks);
  CASE(empty);
  CASE(meaningless_strides);
  CASE(batch);
  CASE(strided_batch);
  CASE(batch_ranks);
#ifdef TENSORPOD_BOUNDS_CHECK
  CASE(past_the_end);
  CASE(negative);
  CASE(chained);
  CASE(subscript);
  CASE(bad_axis);
  CASE(fixed_extent);
  CASE(negative_extent);
  CASE(fixed_stride);
  CASE(wide_coordinate);
  CASE(wide_extent);
  CASE(wide_count);
  CASE(bad_member);
  CASE(inside_member);
#endif
  return 2;
}
