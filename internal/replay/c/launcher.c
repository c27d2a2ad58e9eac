// The launcher runs packets under AMD's HSA runtime, which a Go program cannot load. It obeys the
// requests that launcher.go sends, and decides nothing.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHANNEL = 3, SHARED_FILE = 4, MAX_GPUS = 64, MAX_PACKETS = 16, QUEUE_SIZE = 64, NAME_SIZE = 256 };
enum request { NAME_GPU, USE_GPU, ALLOCATE, DEFINE, LOAD, SHARE, COPY_IN, COPY_OUT, RUN };
enum place { DEVICE, HOST, ARGUMENTS, PLACES };

// The little that is needed of HSA's ABI, so that a C compiler alone builds this.
typedef uint64_t handle;
enum {
  SYSTEM_FREQUENCY = 3, AGENT_DEVICE = 17, AGENT_ISA = 19, AGENT_UNITS = 0xa002, AGENT_WAVES_PER_UNIT = 0xa00a,
  DEVICE_CPU = 0, DEVICE_GPU = 1, ISA_NAME = 1, POOL_SEGMENT = 0, POOL_FLAGS = 1, POOL_ALLOCATES = 5,
  POOL_KERNARG = 1, POOL_FINE = 2, POOL_COARSE = 4, PROFILE_FULL = 1, EXTENSION_LOADER = 0x201, LOADED_DELTA = 8,
  SIGNAL_LESS = 2, WAIT_BLOCKED = 0, QUEUE_APERTURES = 64, ERROR_RESOURCES = 0x1008,
};
struct queue {
  uint32_t type, features;
  struct packet {
    uint32_t header, body[13];
    handle completion;
  } *ring;
  handle doorbell;
  uint32_t size;
};
typedef int (*visitor)(handle, void *);

#define FUNCTIONS(X)                                                                                      \
  X(int, hsa_init, void)                                                                                  \
  X(int, hsa_status_string, int, const char **)                                                           \
  X(int, hsa_system_get_info, int, void *)                                                                \
  X(int, hsa_system_get_major_extension_table, uint16_t, uint16_t, size_t, void *)                        \
  X(int, hsa_iterate_agents, visitor, void *)                                                             \
  X(int, hsa_agent_get_info, handle, int, void *)                                                         \
  X(int, hsa_isa_get_info_alt, handle, int, void *)                                                       \
  X(int, hsa_amd_agent_iterate_memory_pools, handle, visitor, void *)                                     \
  X(int, hsa_amd_memory_pool_get_info, handle, int, void *)                                               \
  X(int, hsa_amd_memory_pool_allocate, handle, size_t, uint32_t, uint64_t *)                              \
  X(int, hsa_amd_agents_allow_access, uint32_t, const handle *, void *, uint64_t)                         \
  X(int, hsa_amd_memory_lock_to_pool, void *, size_t, handle *, int, handle, uint32_t, uint64_t *)        \
  X(int, hsa_memory_copy, uint64_t, uint64_t, size_t)                                                     \
  X(int, hsa_code_object_reader_create_from_memory, const void *, size_t, handle *)                       \
  X(int, hsa_executable_create_alt, int, int, const char *, handle *)                                     \
  X(int, hsa_executable_agent_global_variable_define, handle, handle, const char *, uint64_t)             \
  X(int, hsa_executable_load_agent_code_object, handle, handle, handle, const char *, handle *)           \
  X(int, hsa_executable_freeze, handle, const char *)                                                     \
  X(int, hsa_queue_create, handle, uint32_t, uint32_t, void (*)(int), void *, uint32_t, uint32_t, struct queue **) \
  X(uint64_t, hsa_queue_add_write_index_relaxed, struct queue *, uint64_t)                                \
  X(int, hsa_signal_create, int64_t, uint32_t, const handle *, handle *)                                  \
  X(void, hsa_signal_store_screlease, handle, int64_t)                                                    \
  X(int64_t, hsa_signal_wait_scacquire, handle, int, int64_t, uint64_t, int)                              \
  X(int, hsa_amd_profiling_set_profiler_enabled, struct queue *, int)                                     \
  X(int, hsa_amd_profiling_get_dispatch_time, handle, handle, uint64_t *)
#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)
static struct {
  void *unused[4];
  int (*loaded_get_info)(handle, int, void *);
} loader;

#define TRY(call)                                                                                         \
  do {                                                                                                    \
    int status = (call);                                                                                  \
    if (status) return status;                                                                            \
  } while (0)

static handle cpu, gpus[MAX_GPUS], gpu, pools[PLACES], executable, signals[MAX_PACKETS];
static uint64_t gpu_count;
static struct queue *queue;
static char *window; // the start of the shared file, through which all data passes

static int note_agent(handle agent, void *unused) {
  (void)unused;
  int device;
  TRY(hsa_agent_get_info(agent, AGENT_DEVICE, &device));
  if (device == DEVICE_CPU && !cpu) cpu = agent;
  if (device == DEVICE_GPU && gpu_count < MAX_GPUS) gpus[gpu_count++] = agent;
  return 0;
}

static int note_pool(handle pool, void *on_host) {
  uint32_t segment = 0, flags = 0;
  char allocates = 0;
  TRY(hsa_amd_memory_pool_get_info(pool, POOL_SEGMENT, &segment));
  TRY(hsa_amd_memory_pool_get_info(pool, POOL_ALLOCATES, &allocates));
  if (segment || !allocates) return 0;
  TRY(hsa_amd_memory_pool_get_info(pool, POOL_FLAGS, &flags));
  if (!on_host && flags & POOL_COARSE && !pools[DEVICE]) pools[DEVICE] = pool;
  if (on_host && flags & POOL_FINE && !pools[HOST]) pools[HOST] = pool;
  if (on_host && flags & POOL_KERNARG && !pools[ARGUMENTS]) pools[ARGUMENTS] = pool;
  return 0;
}

static void on_queue_error(int status) {
  const char *text = "unknown error";
  hsa_status_string(status, &text);
  fprintf(stderr, "wavegraft: the GPU stopped the queue: %s\n", text);
  _exit(1);
}

static int name_gpu(uint64_t index) {
  handle isa;
  memset(window, 0, NAME_SIZE);
  if (index >= gpu_count) return 0;
  TRY(hsa_agent_get_info(gpus[index], AGENT_ISA, &isa));
  return hsa_isa_get_info_alt(isa, ISA_NAME, window);
}

static int use_gpu(uint64_t index, uint64_t *answer) {
  uint32_t units, waves;
  gpu = gpus[index];
  TRY(hsa_amd_agent_iterate_memory_pools(gpu, note_pool, NULL));
  TRY(hsa_amd_agent_iterate_memory_pools(cpu, note_pool, &cpu));
  TRY(hsa_system_get_major_extension_table(EXTENSION_LOADER, 1, sizeof loader, &loader));
  TRY(hsa_executable_create_alt(PROFILE_FULL, 0, NULL, &executable));
  TRY(hsa_queue_create(gpu, QUEUE_SIZE, 0, on_queue_error, NULL, UINT32_MAX, UINT32_MAX, &queue));
  TRY(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  for (int i = 0; i < MAX_PACKETS; i++) TRY(hsa_signal_create(0, 0, NULL, &signals[i]));
  TRY(hsa_agent_get_info(gpu, AGENT_UNITS, &units));
  TRY(hsa_agent_get_info(gpu, AGENT_WAVES_PER_UNIT, &waves));
  answer[0] = (uintptr_t)queue;
  memcpy(&answer[1], (char *)queue + QUEUE_APERTURES, sizeof *answer);
  answer[2] = units * waves;
  return hsa_system_get_info(SYSTEM_FREQUENCY, &answer[3]);
}

static int allocate(enum place place, size_t size, uint64_t *address) {
  TRY(hsa_amd_memory_pool_allocate(pools[place], size, 0, address));
  return place == DEVICE ? 0 : hsa_amd_agents_allow_access(1, &gpu, NULL, *address);
}

static void *map(uint64_t offset, size_t size) {
  void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_FILE, offset);
  return pages == MAP_FAILED ? NULL : pages;
}

static int load(uint64_t offset, size_t size, uint64_t *base) {
  handle reader, loaded;
  void *image = map(offset, size);
  if (!image) return ERROR_RESOURCES;
  TRY(hsa_code_object_reader_create_from_memory(image, size, &reader));
  TRY(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
  TRY(hsa_executable_freeze(executable, NULL));
  return loader.loaded_get_info(loaded, LOADED_DELTA, base);
}

static int share(uint64_t offset, size_t size, uint64_t *address) {
  void *pages = map(offset, size);
  return pages ? hsa_amd_memory_lock_to_pool(pages, size, &gpu, 1, pools[HOST], 0, address) : ERROR_RESOURCES;
}

// run takes packets from the window, and leaves there when each started and ended.
static int run(uint64_t count) {
  const struct packet *packets = (void *)window;
  uint64_t first = hsa_queue_add_write_index_relaxed(queue, count);
  for (uint64_t i = 0; i < count; i++) {
    struct packet *slot = &queue->ring[(first + i) % queue->size];
    hsa_signal_store_screlease(signals[i], 1);
    memcpy(slot->body, packets[i].body, sizeof slot->body);
    slot->completion = signals[i];
    __atomic_store_n(&slot->header, packets[i].header, __ATOMIC_RELEASE);
  }
  hsa_signal_store_screlease(queue->doorbell, first + count - 1);
  for (uint64_t i = count; i--;) {
    while (hsa_signal_wait_scacquire(signals[i], SIGNAL_LESS, 1, UINT64_MAX, WAIT_BLOCKED) > 0) continue;
    TRY(hsa_amd_profiling_get_dispatch_time(gpu, signals[i], (uint64_t *)window + 2 * i));
  }
  return 0;
}

static int obey(enum request request, const uint64_t *arg, uint64_t *answer) {
  switch (request) {
  case NAME_GPU: return name_gpu(arg[0]);
  case USE_GPU: return use_gpu(arg[0], answer);
  case ALLOCATE: return allocate(arg[0], arg[1], answer);
  case DEFINE: return hsa_executable_agent_global_variable_define(executable, gpu, strdup(window), arg[0]);
  case LOAD: return load(arg[0], arg[1], answer);
  case SHARE: return share(arg[0], arg[1], answer);
  case COPY_IN: return hsa_memory_copy(arg[0], (uintptr_t)window, arg[1]);
  case COPY_OUT: return hsa_memory_copy((uintptr_t)window, arg[0], arg[1]);
  case RUN: return run(arg[0]);
  }
  return -1;
}

// start returns why the runtime cannot be used, or NULL. The loader's own choice goes before the fallback.
static const char *start(const char *fallback) {
  void *runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (!runtime && *fallback) runtime = dlopen(fallback, RTLD_NOW | RTLD_GLOBAL);
  if (!runtime) return dlerror();
#define FIND(result, name, ...)                                                                           \
  if (!(*(void **)&name = dlsym(runtime, #name))) return dlerror();
  FUNCTIONS(FIND)
  return hsa_init() || hsa_iterate_agents(note_agent, NULL) ? "hsa_init failed" : NULL;
}

// A request is its kind and four arguments. An answer is a status and four values; after a failure,
// the window holds its description. The first answer comes unasked.
int main(int argc, char **argv) {
  struct stat file;
  if (argc != 2 || fstat(SHARED_FILE, &file) || !(window = map(0, file.st_size))) return 2;
  const char *problem = start(argv[1]);
  uint64_t request[5], answer[5] = {problem != NULL};
  for (;;) {
    if (answer[0]) snprintf(window, NAME_SIZE, "%s", problem ? problem : "unknown error");
    if (send(CHANNEL, answer, sizeof answer, MSG_NOSIGNAL) != sizeof answer) break;
    if (recv(CHANNEL, request, sizeof request, MSG_WAITALL) != sizeof request) break;
    if ((answer[0] = (uint32_t)obey(request[0], request + 1, answer + 1))) hsa_status_string(answer[0], &problem);
  }
  _exit(0); // the driver frees everything, and sooner than the runtime would
}
