// A program that opens the HSA runtime with dlopen, as Python does, and acts out its arguments.
// It starts far sooner than a HIP program and can do what HIP never would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *runtime;
#define CALL(name, ...) ((__typeof__(&name))dlsym(runtime, #name))(__VA_ARGS__)
#define MUST(name, ...) must(#name, CALL(name, __VA_ARGS__))

// GPU code may leave these undefined.
unsigned host_total = 40;
static volatile unsigned host_static = 7;

static hsa_agent_t gpus[8], gpu;
static int gpu_count;
static hsa_region_t region;
static hsa_executable_t executable;
static hsa_queue_t *queue;
static void (*on_error)(hsa_status_t, hsa_queue_t *, void *);
static hsa_signal_t pending;
static unsigned *words, expected, launches;

static void must(const char *what, hsa_status_t status) {
  if (status == HSA_STATUS_SUCCESS) return;
  printf("%s: %#x\n", what, status);
  exit(3);
}

static hsa_status_t note_region(hsa_region_t candidate, void *unused) {
  uint32_t flags = 0;
  CALL(hsa_region_get_info, candidate, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
  if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) region = candidate;
  return (void)unused, HSA_STATUS_SUCCESS;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  MUST(hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type);
  if (type == HSA_DEVICE_TYPE_GPU) gpus[gpu_count++] = agent;
  return CALL(hsa_agent_iterate_regions, agent, note_region, unused);
}

static void *allocate(size_t size) {
  void *memory;
  MUST(hsa_memory_allocate, region, size, &memory);
  return memset(memory, 0, size);
}

static void new_queue(void) {
  enum { SMALLEST = 64 };
  if (queue) MUST(hsa_queue_destroy, queue);
  MUST(hsa_queue_create, gpu, SMALLEST, HSA_QUEUE_TYPE_MULTI, on_error, NULL, 0, 0, &queue);
}

static void start(void) {
  gpu_count = expected = 0;
  queue = NULL;
  MUST(hsa_init);
  MUST(hsa_iterate_agents, note_agent, NULL);
  gpu = gpus[0];
  words = allocate(4096);
  MUST(hsa_signal_create, 0, 0, NULL, &pending);
  new_queue();
}

static void load(const char *path) {
  hsa_code_object_reader_t reader;
  MUST(hsa_code_object_reader_create_from_file, open(path, O_RDONLY | O_CLOEXEC), &reader);
  MUST(hsa_executable_create_alt, HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable);
  MUST(hsa_executable_load_agent_code_object, executable, gpu, reader, NULL, NULL);
  MUST(hsa_executable_freeze, executable, NULL);
}

static uint64_t find(const char *kernel) {
  char name[256];
  hsa_executable_symbol_t symbol;
  uint64_t descriptor;
  snprintf(name, sizeof name, "%s.kd", kernel);
  MUST(hsa_executable_get_symbol_by_name, executable, name, &gpu, &symbol);
  MUST(hsa_executable_symbol_get_info, symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &descriptor);
  return descriptor;
}

// Each dispatch has 100 work-items, so two waves. The doorbell rings only for whole batches.
static void launch(const char *kernel, int count) {
  enum { BATCH = 48 };
  struct {
    unsigned *words, number;
  } *args = allocate(count * sizeof *args + 4096);
  uint64_t descriptor = find(kernel);
  CALL(hsa_signal_add_relaxed, pending, count);
  for (int i = 0; i < count; i++) {
    args[i].words = words;
    args[i].number = ++launches;
    if (!strcmp(kernel, "step")) expected = expected * 31 + launches;
    uint64_t index = CALL(hsa_queue_add_write_index_relaxed, queue, 1);
    while (index - CALL(hsa_queue_load_read_index_scacquire, queue) >= queue->size) usleep(100);
    hsa_kernel_dispatch_packet_t *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
    *slot = (hsa_kernel_dispatch_packet_t){
        .header = HSA_PACKET_TYPE_INVALID, .setup = 1,
        .workgroup_size_x = 128, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 100, .grid_size_y = 1, .grid_size_z = 1,
        .kernel_object = descriptor, .kernarg_address = &args[i], .completion_signal = pending};
    __atomic_store_n(&slot->header,
                     HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
                     __ATOMIC_RELEASE);
    if (i % BATCH == BATCH - 1 || i == count - 1) CALL(hsa_signal_store_screlease, queue->doorbell_signal, index);
  }
}

// wait_for_gpu also checks that every step ran once, and in order.
static void wait_for_gpu(void) {
  while (CALL(hsa_signal_wait_scacquire, pending, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
  if (words[0] != expected) must("the order of steps", HSA_STATUS_ERROR);
}

static void announce(int signal) {
  (void)signal;
  (void)!write(STDOUT_FILENO, "signal\n", 7);
}

static void ignore(hsa_status_t status, hsa_queue_t *source, void *data) { (void)status, (void)source, (void)data; }

static void fork_and_wait(void) {
  if (!fork()) _exit(0);
  wait(NULL);
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (!(runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW))) return puts(dlerror()), 4;
  start();
  for (char **arg = argv + 1; arg < argv + argc; arg++) {
#define ON(word) else if (!strcmp(*arg, word))
    if (0) {}
    ON("load") load(*++arg);
    ON("unload") MUST(hsa_executable_destroy, executable);
    ON("launch") launch(arg[1], atoi(arg[2])), arg += 2;
    ON("wait") wait_for_gpu();
    ON("begun") while (!__atomic_load_n(&words[1], __ATOMIC_ACQUIRE)) usleep(1000);
    ON("where") printf("%lx\n", find(*++arg));
    ON("queue") new_queue();
    ON("ignore-errors") on_error = ignore;
    ON("gpu") gpu = gpus[atoi(*++arg)], new_queue();
    ON("restart") MUST(hsa_shut_down), start();
    ON("dlopen") dlopen(*++arg, RTLD_NOW);
    ON("variables") printf("%u %u\n", host_total, host_static);
    ON("fork") fork_and_wait();
    ON("exec") execv(arg[1], arg + 1), must("exec", HSA_STATUS_ERROR);
    ON("abort") abort();
    ON("kill") raise(SIGKILL);
    ON("_exit") _exit(atoi(*++arg));
    ON("catch") signal(atoi(*++arg), announce);
    ON("say") printf("%s %d\n", *++arg, getpid());
    ON("read") while (getchar() > '\n') {}
    else must(*arg, HSA_STATUS_ERROR_INVALID_ARGUMENT);
  }
  return 0;
}
