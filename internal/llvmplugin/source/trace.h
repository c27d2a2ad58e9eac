// The flags of wavegraft_trace(address, tag, flags).
#pragma once

enum TraceFlags : unsigned {
  TraceOffset = 1,   // the address is one in LDS or scratch
  TraceConstant = 2, // the access is to the constant address space
  TraceDropped = 4,  // the lane lies outside a buffer's range, so it reaches no memory
};
