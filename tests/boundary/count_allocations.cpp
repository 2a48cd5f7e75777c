// Preloaded, this counts the calls to malloc, which operator new and Python use.
#include <cstddef>

extern "C" {

void* __libc_malloc(size_t size);  // NOLINT(bugprone-reserved-identifier)

static thread_local __attribute__((tls_model("initial-exec"))) int count = 0;

void* malloc(size_t size) {
  ++count;
  return __libc_malloc(size);
}

int allocations() { return count; }
}
