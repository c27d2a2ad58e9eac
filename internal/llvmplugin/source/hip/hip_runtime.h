// What wavegraft.h needs of HIP, when it is compiled as C++ for no GPU in particular.
#pragma once
#define __device__
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5
