// What the rocPRIM programs share.
#pragma once

#include "check.h"

#include <algorithm>
#include <iostream> // rocPRIM's headers use it without including it
#include <numeric>

// This version of rocPRIM knows only some of the GPUs that have waves of 32.
#include <rocprim/config.hpp>
#undef ROCPRIM_NAVI
#define ROCPRIM_NAVI (__AMDGCN_WAVEFRONT_SIZE == 32)

// run calls one of rocPRIM's algorithms twice, as they ask: for the size of its storage, and then with it.
template <class F> void run(F algorithm) {
  size_t size;
  OK(algorithm(nullptr, size));
  Buffer<char> storage(size);
  OK(algorithm(storage, size));
  OK(hipDeviceSynchronize());
}

#define RUN(algorithm, ...) run([&](void *storage, size_t &size) { return rocprim::algorithm(storage, size, __VA_ARGS__); })
