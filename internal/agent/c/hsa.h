// The little that the agent needs of the HSA runtime's ABI, which is the same from ROCm 5.2 on.
// It is declared here so that a C compiler alone builds the agent.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int32_t hsa_status;
typedef uint64_t hsa_handle; // HSA wraps each handle in a struct, which is passed the same way

enum {
  HSA_SUCCESS = 0,
  HSA_ERROR_OUT_OF_RESOURCES = 0x1008,
  HSA_EXTENSION_LOADER = 0x201,
  HSA_AGENT_DEVICE = 17,
  HSA_AGENT_ISA = 19,
  HSA_DEVICE_CPU = 0,
  HSA_ISA_NAME_LENGTH = 0,
  HSA_ISA_NAME = 1,
  HSA_POOL_GLOBAL_FLAGS = 1,
  HSA_POOL_FINE_GRAINED = 2,
  HSA_POOL_COARSE_GRAINED = 4,
  HSA_POINTER_UNKNOWN = 0,
  HSA_POINTER_ALLOCATED = 1,
  HSA_POINTER_LOCKED = 2,
  HSA_PROFILE_FULL = 1,
  HSA_ROUNDING_DEFAULT = 0,
  HSA_QUEUE_COOPERATIVE = 2,
  HSA_QUEUE_REQUEST_VERSION = 1,
  HSA_ENGINE_COMPUTE = 0,
  HSA_PRIORITY_NORMAL = 1,
  HSA_SIGNAL_LESS = 2,
  HSA_WAIT_BLOCKED = 0,
  HSA_LOADED_IMAGE = 5,
  HSA_LOADED_IMAGE_SIZE = 6,
  HSA_LOADED_DELTA = 8,
};

// Fields of a packet's header.
enum {
  HSA_PACKET_TYPE = 0xff,
  HSA_PACKET_DISPATCH = 2,
  HSA_PACKET_BARRIER_AND = 3,
  HSA_PACKET_WAITS = 1 << 8, // the barrier bit
  HSA_ACQUIRE_AGENT = 1 << 9,
  HSA_ACQUIRE_SYSTEM = 2 << 9,
  HSA_RELEASE_AGENT = 1 << 11,
  HSA_RELEASE_SYSTEM = 2 << 11,
  HSA_BARRIER_DEPENDENCIES = 8, // their offset in the packet
};

// A dispatch packet. Every other kind has its header and completion signal in the same places.
struct hsa_packet {
  uint16_t header, dimensions, group[3], reserved;
  uint32_t grid[3], scratch_size, lds_size;
  uint64_t kernel, kernargs, context; // the GPU ignores the last; inserted code reads it
  hsa_handle completion;
};
_Static_assert(sizeof(struct hsa_packet) == 64, "an AQL packet has 64 bytes");

struct hsa_queue {
  uint32_t type, features;
  void *ring;
  hsa_handle doorbell;
  uint32_t size;
};

// What hsa_amd_queue_create takes, in version 1. Newer releases of HIP make their queues with it.
struct hsa_queue_request {
  uint16_t version, placement;
  uint8_t engine, unused[3];
  uint32_t ring_bytes, priority;
  void *on_error, *data;
  struct hsa_queue *queue; // the result
  const uint32_t *cu_mask;
  uint32_t type, scratch_size, cu_mask_bits, reserved[9];
};
_Static_assert(sizeof(struct hsa_queue_request) == 96, "a request for a queue has 96 bytes");

// What the runtime knows of an address. Later releases add fields.
struct hsa_pointer {
  uint32_t size_of_this, type;
  uint64_t base, host_base, size, user_data;
  hsa_handle owner;
};

typedef void (*hsa_packet_writer)(const void *packets, uint64_t count);
typedef void (*hsa_packet_handler)(const void *packets, uint64_t count, uint64_t index, void *data, hsa_packet_writer);
typedef hsa_status (*hsa_visitor)(hsa_handle, void *data);

struct hsa_table_version {
  uint32_t major, size, step, reserved;
};

struct hsa_tables {
  struct hsa_table_version version;
  struct hsa_table_version *core, *amd;
};

// X(table, byte offset in ROCm 5.2, name, result, parameters)
#define HSA_FUNCTIONS(X)                                                                                             \
  X(core, 56, iterate_agents, hsa_status, (hsa_visitor, void *))                                                     \
  X(core, 64, agent_get_info, hsa_status, (hsa_handle, int, void *))                                                 \
  X(core, 72, queue_create, hsa_status,                                                                              \
    (hsa_handle, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, struct hsa_queue **))                       \
  X(core, 88, queue_destroy, hsa_status, (struct hsa_queue *))                                                       \
  X(core, 200, queue_add_write_index, uint64_t, (struct hsa_queue *, uint64_t))                                      \
  X(core, 280, region_allocate, hsa_status, (hsa_handle, size_t, uint64_t *))                                        \
  X(core, 288, region_free, hsa_status, (uint64_t))                                                                  \
  X(core, 296, memory_copy, hsa_status, (uint64_t, uint64_t, size_t))                                                \
  X(core, 312, signal_create, hsa_status, (int64_t, uint32_t, const hsa_handle *, hsa_handle *))                     \
  X(core, 320, signal_destroy, hsa_status, (hsa_handle))                                                             \
  X(core, 336, signal_load, int64_t, (hsa_handle))                                                                   \
  X(core, 352, signal_store, void, (hsa_handle, int64_t))                                                            \
  X(core, 368, signal_wait, int64_t, (hsa_handle, int, int64_t, uint64_t, int))                                      \
  X(core, 688, executable_destroy, hsa_status, (hsa_handle))                                                         \
  X(core, 696, executable_load_code_object, hsa_status, (hsa_handle, hsa_handle, hsa_handle, const char *))          \
  X(core, 704, executable_freeze, hsa_status, (hsa_handle, const char *))                                            \
  X(core, 728, executable_define, hsa_status, (hsa_handle, hsa_handle, const char *, uint64_t))                      \
  X(core, 800, get_extension_table, hsa_status, (uint16_t, uint16_t, size_t, void *))                                \
  X(core, 888, isa_get_info, hsa_status, (hsa_handle, int, void *))                                                  \
  X(core, 936, reader_from_file, hsa_status, (int, hsa_handle *))                                                    \
  X(core, 944, reader_from_memory, hsa_status, (const void *, size_t, hsa_handle *))                                 \
  X(core, 952, reader_destroy, hsa_status, (hsa_handle))                                                             \
  X(core, 960, executable_create, hsa_status, (int, int, const char *, hsa_handle *))                                \
  X(core, 976, executable_load, hsa_status, (hsa_handle, hsa_handle, hsa_handle, const char *, hsa_handle *))        \
  X(core, 992, executable_get_symbol, hsa_status, (hsa_handle, const char *, const hsa_handle *, hsa_handle *))      \
  X(amd, 32, enable_profiling, hsa_status, (struct hsa_queue *, int))                                                \
  X(amd, 48, dispatch_time, hsa_status, (hsa_handle, hsa_handle, uint64_t[2]))                                       \
  X(amd, 96, queue_set_cu_mask, hsa_status, (struct hsa_queue *, uint32_t, const uint32_t *))                        \
  X(amd, 104, pool_get_info, hsa_status, (hsa_handle, int, void *))                                                  \
  X(amd, 112, iterate_pools, hsa_status, (hsa_handle, hsa_visitor, void *))                                          \
  X(amd, 120, pool_allocate, hsa_status, (hsa_handle, size_t, uint32_t, uint64_t *))                                 \
  X(amd, 128, pool_free, hsa_status, (uint64_t))                                                                     \
  X(amd, 176, coarse_lock, hsa_status, (uint64_t, size_t, hsa_handle *, int, uint64_t *))                            \
  X(amd, 184, memory_unlock, hsa_status, (uint64_t))                                                                 \
  X(amd, 192, memory_fill, hsa_status, (uint64_t, uint32_t, size_t))                                                 \
  X(amd, 200, interop_map, hsa_status, (uint32_t, hsa_handle *, int, uint32_t, size_t *, uint64_t *, void *, void *))\
  X(amd, 208, interop_unmap, hsa_status, (uint64_t))                                                                 \
  X(amd, 224, pointer_info, hsa_status, (uint64_t, struct hsa_pointer *, void *, void *, void *))                    \
  X(amd, 240, ipc_create, hsa_status, (uint64_t, size_t, void *))                                                    \
  X(amd, 248, ipc_attach, hsa_status, (const void *, size_t, uint32_t, const hsa_handle *, uint64_t *))              \
  X(amd, 256, ipc_detach, hsa_status, (uint64_t))                                                                    \
  X(amd, 264, amd_signal_create, hsa_status, (int64_t, uint32_t, const hsa_handle *, uint64_t, hsa_handle *))        \
  X(amd, 296, intercept_create, hsa_status,                                                                          \
    (hsa_handle, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, struct hsa_queue **))                       \
  X(amd, 304, intercept_register, hsa_status, (struct hsa_queue *, hsa_packet_handler, void *))                      \
  X(amd, 312, queue_set_priority, hsa_status, (struct hsa_queue *, uint32_t))                                        \
  X(amd, 336, memory_lock, hsa_status, (uint64_t, size_t, hsa_handle *, int, hsa_handle, uint32_t, uint64_t *))      \
  X(amd, 368, svm_set, hsa_status, (uint64_t, size_t, void *, size_t))                                               \
  X(amd, 472, virtual_map, hsa_status, (uint64_t, size_t, size_t, hsa_handle, uint64_t))                             \
  X(amd, 480, virtual_unmap, hsa_status, (uint64_t, size_t))                                                         \
  X(amd, 688, queues_create, hsa_status, (hsa_handle, struct hsa_queue_request *, uint32_t))

// Entries of AMD's table from this offset on came after ROCm 5.2, and may be absent.
enum { HSA_AMD_SIZE_OLDEST = 400 };

// ROCm 5.6 put two entries into the middle of AMD's table. Only the table's size tells.
enum { HSA_AMD_INSERTED_AT = 144, HSA_AMD_INSERTED = 16, HSA_AMD_SIZE_WITH_INSERTED = 456 };

// The loader extension's table, version 1.01.
struct hsa_loader {
  void *unused[3];
  hsa_status (*iterate_loaded)(hsa_handle executable, hsa_status (*)(hsa_handle, hsa_handle, void *), void *);
  hsa_status (*loaded_get_info)(hsa_handle loaded, int, void *);
};
