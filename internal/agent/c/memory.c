// Hooks that report the memory that the program gives its GPUs.
#include "agent.h"

#include <stdatomic.h>

enum { PAGE = 4096, SIGNAL_MAILBOX = 2 /* in words */ };

// Until a tool watches, events are only notes that go along with the next message.
static atomic_bool watched;

void watch_memory(void) { watched = true; }

// consult returns wavegraft's answer, which is all zeros unless a tool watches. An order that frees a
// block runs the program's deallocation callbacks, so this may be reached while one is obeyed.
static struct message consult(struct message event) {
  if (!watched || channel_held()) {
    note(event);
    return (struct message){0};
  }
  event.arg[4] = true;
  channel_lock();
  bool answered = ask(&event, NULL);
  channel_unlock();
  return answered ? event : (struct message){0};
}

static bool describe(uint64_t address, struct hsa_pointer *pointer) {
  *pointer = (struct hsa_pointer){.size_of_this = sizeof *pointer};
  return !real.pointer_info(address, pointer, NULL, NULL, NULL) && pointer->type != HSA_POINTER_UNKNOWN;
}

static bool on_host(uint64_t address) {
  struct hsa_pointer pointer;
  int device;
  return describe(address, &pointer) && !real.agent_get_info(pointer.owner, HSA_AGENT_DEVICE, &device) &&
         device == HSA_DEVICE_CPU;
}

static bool on_device(uint64_t address) { return describe(address, &(struct hsa_pointer){0}) && !on_host(address); }

// for_cpu undoes the GPUs' alias of registered memory.
static uint64_t for_cpu(uint64_t address) {
  struct hsa_pointer pointer;
  bool alias = describe(address, &pointer) && pointer.type == HSA_POINTER_LOCKED && address - pointer.base < pointer.size;
  return alias ? address - pointer.base + pointer.host_base : address;
}

// The runtime copies within host memory by memcpy.
hsa_status copy_memory(uint64_t to, uint64_t from, size_t size) {
  if (on_device(to) || on_device(from)) return real.memory_copy(to, from, size);
  return real.memory_copy(for_cpu(to), for_cpu(from), size);
}

// A red zone lies behind its block, so the program holds the address that the runtime knows.
static hsa_status allocate(hsa_status (*take)(hsa_handle, size_t, uint32_t, uint64_t *), hsa_handle pool, size_t size,
                           uint32_t flags, uint64_t *address) {
  for (uint64_t failures = 0;; failures++) {
    struct message answer = {0};
    if (watched && size && !channel_held()) answer = consult((struct message){.kind = EVENT_ALLOCATING, .arg = {size, failures}});
    uint64_t red_zone = answer.arg[0], try_again = answer.arg[1];
    hsa_status status = take(pool, size + red_zone, flags, address);
    if (!status) consult((struct message){.kind = EVENT_ALLOCATED, .arg = {*address, size, on_host(*address), red_zone}});
    if (!status || !try_again) return status;
  }
}

static hsa_status pool_allocate(hsa_handle pool, size_t size, uint32_t flags, uint64_t *address) {
  return allocate(real.pool_allocate, pool, size, flags, address);
}

static hsa_status take_from_region(hsa_handle region, size_t size, uint32_t flags, uint64_t *address) {
  (void)flags;
  return real.region_allocate(region, size, address);
}

static hsa_status region_allocate(hsa_handle region, size_t size, uint64_t *address) {
  return allocate(take_from_region, region, size, 0, address);
}

// The runtime frees pools' and regions' blocks alike.
static hsa_status block_free(uint64_t address) {
  struct message answer = consult((struct message){.kind = EVENT_FREEING, .arg = {address}});
  return answer.arg[0] ? (hsa_status)answer.arg[1] : real.pool_free(address);
}

// The program must see neither red zones nor blocks that are held back.
static hsa_status pointer_info(uint64_t address, struct hsa_pointer *pointer, void *allocator, void *count, void *agents) {
  hsa_status status = real.pointer_info(address, pointer, allocator, count, agents);
  if (status || !watched || pointer->size_of_this < offsetof(struct hsa_pointer, user_data) ||
      pointer->type != HSA_POINTER_ALLOCATED)
    return status;
  struct message answer = consult((struct message){.kind = EVENT_QUERY, .arg = {pointer->base}});
  pointer->size -= answer.arg[0];
  if (answer.arg[1] || (answer.arg[0] && address - pointer->base >= pointer->size)) pointer->type = HSA_POINTER_UNKNOWN;
  return status;
}

// The runtime shares only whole blocks.
static hsa_status ipc_create(uint64_t address, size_t size, void *handle) {
  if (watched) size += consult((struct message){.kind = EVENT_QUERY, .arg = {address}}).arg[0];
  return real.ipc_create(address, size, handle);
}

static void mapped(uint64_t address, size_t size, bool host, uint64_t key) {
  consult((struct message){.kind = EVENT_MAPPED, .arg = {address, size, host, key}});
}

static uint64_t unmapping(uint64_t key) {
  consult((struct message){.kind = EVENT_UNMAPPING, .arg = {key}});
  return key;
}

static hsa_status memory_lock(uint64_t host, size_t size, hsa_handle *gpus, int count, hsa_handle pool, uint32_t flags,
                              uint64_t *address) {
  hsa_status status = real.memory_lock(host, size, gpus, count, pool, flags, address);
  if (!status) mapped(*address, size, true, host);
  return status;
}

static hsa_status coarse_lock(uint64_t host, size_t size, hsa_handle *gpus, int count, uint64_t *address) {
  hsa_status status = real.coarse_lock(host, size, gpus, count, address);
  if (!status) mapped(*address, size, true, host);
  return status;
}

static hsa_status ipc_attach(const void *handle, size_t size, uint32_t count, const hsa_handle *gpus, uint64_t *address) {
  hsa_status status = real.ipc_attach(handle, size, count, gpus, address);
  if (!status) mapped(*address, size, false, *address);
  return status;
}

static hsa_status interop_map(uint32_t count, hsa_handle *gpus, int fd, uint32_t flags, size_t *size, uint64_t *address,
                              void *metadata_size, void *metadata) {
  hsa_status status = real.interop_map(count, gpus, fd, flags, size, address, metadata_size, metadata);
  if (!status) mapped(*address, *size, false, *address);
  return status;
}

static hsa_status virtual_map(uint64_t address, size_t size, size_t offset, hsa_handle memory, uint64_t flags) {
  hsa_status status = real.virtual_map(address, size, offset, memory, flags);
  if (!status) mapped(address, size, false, address);
  return status;
}

static hsa_status memory_unlock(uint64_t host) { return real.memory_unlock(unmapping(host)); }
static hsa_status ipc_detach(uint64_t address) { return real.ipc_detach(unmapping(address)); }
static hsa_status interop_unmap(uint64_t address) { return real.interop_unmap(unmapping(address)); }
static hsa_status virtual_unmap(uint64_t address, size_t size) { return real.virtual_unmap(unmapping(address), size); }

// The runtime makes signals while it holds the loader's lock, which an order may be waiting for.
static void reachable(uint64_t address, size_t size) {
  note((struct message){.kind = EVENT_REACHABLE, .arg = {address, size}});
}

// With HMM, managed memory is the program's own pages, which this call alone shows to the runtime.
static hsa_status svm_set(uint64_t address, size_t size, void *attributes, size_t count) {
  hsa_status status = real.svm_set(address, size, attributes, count);
  if (!status) reachable(address, size);
  return status;
}

static _Atomic uint64_t last[2]; // the pages that report_signal reported last

// Device code rings a signal and its mailbox, as printf does. They lie side by side in the runtime's pages.
static void report_signal(hsa_handle signal) {
  uint64_t pages[] = {signal & -PAGE, ((const uint64_t *)signal)[SIGNAL_MAILBOX] & -PAGE};
  for (int i = 0; i < 2; i++)
    if (pages[i] && pages[i] != last[i]) {
      reachable(pages[i], PAGE);
      last[i] = pages[i];
    }
}

static hsa_status signal_create(int64_t value, uint32_t count, const hsa_handle *consumers, hsa_handle *signal) {
  hsa_status status = real.signal_create(value, count, consumers, signal);
  if (!status) report_signal(*signal);
  return status;
}

static hsa_status amd_signal_create(int64_t value, uint32_t count, const hsa_handle *consumers, uint64_t attributes,
                                    hsa_handle *signal) {
  hsa_status status = real.amd_signal_create(value, count, consumers, attributes, signal);
  if (!status) report_signal(*signal);
  return status;
}

void hook_memory(struct hsa_functions *functions) {
  watched = false;
  last[0] = last[1] = 0;
  functions->pool_allocate = pool_allocate;
  functions->region_allocate = region_allocate;
  functions->pool_free = functions->region_free = block_free;
  functions->pointer_info = pointer_info;
  functions->ipc_create = ipc_create;
  functions->memory_lock = memory_lock;
  functions->coarse_lock = coarse_lock;
  functions->memory_unlock = memory_unlock;
  functions->ipc_attach = ipc_attach;
  functions->ipc_detach = ipc_detach;
  functions->interop_map = interop_map;
  functions->interop_unmap = interop_unmap;
  functions->virtual_map = virtual_map;
  functions->virtual_unmap = virtual_unmap;
  functions->svm_set = svm_set;
  functions->signal_create = signal_create;
  functions->amd_signal_create = amd_signal_create;
}
