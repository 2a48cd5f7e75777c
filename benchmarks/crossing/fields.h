// Repeats a macro for the 20 fields, which the baselines must spell out.
#pragma once

// clang-format off
#define EACH_FIELD(F) \
  F(f0), F(f1), F(f2), F(f3), F(f4), F(f5), F(f6), F(f7), F(f8), F(f9), \
  F(f10), F(f11), F(f12), F(f13), F(f14), F(f15), F(f16), F(f17), F(f18), F(f19)
// clang-format on
#define NAME(field) field

// An empty kernel, which the compiler must assume reads its argument.
template <class T>
void consume(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}
