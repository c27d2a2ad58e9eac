// What wavegraft may order. A result's first argument is the runtime's status.
#define _GNU_SOURCE
#include "agent.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// A code object of wavegraft's own. The runtime keeps pointers into the image and the reader.
struct module {
  char *image;
  hsa_handle reader, executable;
};

static void unload(struct module *module) {
  if (module->executable) real.executable_destroy(module->executable);
  if (module->reader) real.reader_destroy(module->reader);
  free(module->image);
  free(module);
}

static hsa_status load(hsa_handle gpu, const char *image, size_t size, uint64_t *handle, uint64_t *delta) {
  struct module *module = calloc(1, sizeof *module);
  if (!module) return HSA_ERROR_OUT_OF_RESOURCES;
  hsa_handle loaded;
  hsa_status status = (module->image = malloc(size)) ? HSA_SUCCESS : HSA_ERROR_OUT_OF_RESOURCES;
  if (!status) status = real.reader_from_memory(memcpy(module->image, image, size), size, &module->reader);
  if (!status) status = real.executable_create(HSA_PROFILE_FULL, HSA_ROUNDING_DEFAULT, NULL, &module->executable);
  if (!status) status = real.executable_load(module->executable, gpu, module->reader, NULL, &loaded);
  if (!status) status = real.executable_freeze(module->executable, NULL);
  if (!status) status = loader.loaded_get_info(loaded, HSA_LOADED_DELTA, delta);
  *handle = (uintptr_t)module;
  if (status) unload(module);
  return status;
}

static hsa_status map(int fd, size_t size, uint64_t *address) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  *address = (uintptr_t)memory;
  return memory == MAP_FAILED ? HSA_ERROR_OUT_OF_RESOURCES : HSA_SUCCESS;
}

static hsa_status take_if_fine_grained(hsa_handle pool, void *data) {
  hsa_handle *found = data;
  uint32_t flags = 0;
  real.pool_get_info(pool, HSA_POOL_GLOBAL_FLAGS, &flags);
  if (!*found && flags & HSA_POOL_FINE_GRAINED) *found = pool;
  return HSA_SUCCESS;
}

static hsa_status search_cpu_pools(hsa_handle agent, void *found) {
  int device;
  hsa_status status = real.agent_get_info(agent, HSA_AGENT_DEVICE, &device);
  return status || device != HSA_DEVICE_CPU ? status : real.iterate_pools(agent, take_if_fine_grained, found);
}

// In the fine-grained pool, the host sees a GPU's stores while the kernel still runs.
static hsa_status pin(uint64_t address, size_t size, uint64_t *gpu_address) {
  hsa_handle pool = 0;
  hsa_status status = real.iterate_agents(search_cpu_pools, &pool);
  return status ? status : real.memory_lock(address, size, NULL, 0, pool, 0, gpu_address);
}

static hsa_status take_if_coarse_grained(hsa_handle pool, void *data) {
  hsa_handle *found = data;
  uint32_t flags = 0;
  real.pool_get_info(pool, HSA_POOL_GLOBAL_FLAGS, &flags);
  if (!*found && flags & HSA_POOL_COARSE_GRAINED) *found = pool;
  return HSA_SUCCESS;
}

static hsa_status allocate_zeroed(hsa_handle gpu, size_t size, uint64_t *address) {
  hsa_handle pool = 0;
  size_t words = size / 4 + (size % 4 != 0);
  hsa_status status = real.iterate_pools(gpu, take_if_coarse_grained, &pool);
  if (!status) status = real.pool_allocate(pool, 4 * words, 0, address);
  if (!status && (status = real.memory_fill(*address, 0, words))) real.pool_free(*address);
  return status;
}

static hsa_status find_symbol(hsa_handle executable, hsa_handle gpu, const char *name) {
  hsa_handle symbol;
  if (real.executable_get_symbol(executable, name, &gpu, &symbol) == HSA_SUCCESS) return HSA_SUCCESS;
  return real.executable_get_symbol(executable, name, NULL, &symbol);
}

static int print_library(struct dl_phdr_info *library, size_t size, void *text) {
  (void)size;
  char program[PATH_MAX];
  const char *path = realpath(*library->dlpi_name ? library->dlpi_name : "/proc/self/exe", program);
  if (path) fprintf(text, "%lu %s%c", (unsigned long)library->dlpi_addr, path, 0);
  return 0;
}

static hsa_status list_libraries(char **answer, uint64_t *size) {
  FILE *text = open_memstream(answer, size);
  if (!text) return HSA_ERROR_OUT_OF_RESOURCES;
  dl_iterate_phdr(print_library, text);
  return fclose(text) ? HSA_ERROR_OUT_OF_RESOURCES : HSA_SUCCESS;
}

static hsa_status name_gpu(hsa_handle gpu, char **answer, uint64_t *size) {
  hsa_handle isa;
  uint32_t length;
  hsa_status status = real.agent_get_info(gpu, HSA_AGENT_ISA, &isa);
  if (!status) status = real.isa_get_info(isa, HSA_ISA_NAME_LENGTH, &length);
  if (!status && !(*answer = calloc(1, length + 1))) status = HSA_ERROR_OUT_OF_RESOURCES;
  if (!status) status = real.isa_get_info(isa, HSA_ISA_NAME, *answer);
  if (!status) *size = strlen(*answer);
  return status;
}

static hsa_status peek(uint64_t address, size_t wanted, char **answer, uint64_t *size) {
  if (!(*answer = malloc(wanted))) return HSA_ERROR_OUT_OF_RESOURCES;
  memcpy(*answer, (const void *)address, *size = wanted);
  return HSA_SUCCESS;
}

bool obey(const struct message *order, char *payload, int fd) {
  const uint64_t *arg = order->arg;
  struct message result = {.kind = RESULT};
  char *answer = NULL;
  hsa_status status = HSA_SUCCESS;
  switch (order->kind) {
  case ORDER_LOAD: status = load(arg[0], payload, order->size, &result.arg[1], &result.arg[2]); break;
  case ORDER_UNLOAD: unload((struct module *)arg[0]); break;
  case ORDER_MAP: status = map(fd, arg[0], &result.arg[1]); break;
  case ORDER_PIN: status = pin(arg[0], arg[1], &result.arg[1]); break;
  case ORDER_UNPIN: status = real.memory_unlock(arg[0]); break;
  case ORDER_FIND_SYMBOL: status = find_symbol(arg[0], arg[1], payload); break;
  case ORDER_DEFINE: status = real.executable_define(arg[0], arg[1], payload, arg[2]); break;
  case ORDER_LIST_LIBRARIES: status = list_libraries(&answer, &result.size); break;
  case ORDER_NAME_GPU: status = name_gpu(arg[0], &answer, &result.size); break;
  case ORDER_WATCH_MEMORY: watch_memory(); break;
  case ORDER_ALLOCATE: status = allocate_zeroed(arg[0], arg[1], &result.arg[1]); break;
  case ORDER_FREE: status = real.pool_free(arg[0]); break;
  case ORDER_PEEK: status = peek(arg[0], arg[1], &answer, &result.size); break;
  case ORDER_REACHES: result.arg[1] = reaches(arg[0], arg[1]); break;
  case ORDER_RUN: status = run_alone(arg[0], *(struct hsa_packet *)payload); break;
  case ORDER_COPY: status = copy_memory(arg[0], arg[1], arg[2]); break;
  }
  result.arg[0] = status;
  bool sent = tell(result, answer);
  free(answer);
  free(payload);
  if (fd >= 0) close(fd);
  return sent;
}
