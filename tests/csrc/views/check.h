// An assertion for host and device code that NDEBUG does not remove.
#pragma once

#include <tensorpod/device.h>

#include <cstdio>
#include <cstdlib>

TENSORPOD_HOST_DEVICE inline void check(bool holds, const char* text, int line) {
  if (holds) return;
  printf("line %d: failed: %s\n", line, text);
#ifdef __CUDA_ARCH__
  __trap();
#else
  std::exit(1);
#endif
}

#define EXPECT(...) check((__VA_ARGS__), #__VA_ARGS__, __LINE__)
