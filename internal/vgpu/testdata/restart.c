// Loads the HSA runtime as Python would, and starts and stops it three times, the last in a child.
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *runtime;

#define FIND(name) ((__typeof__(&name))dlsym(runtime, #name))
#define HSA(name, ...) \
  if (FIND(name)(__VA_ARGS__) != HSA_STATUS_SUCCESS) fprintf(stderr, "%s failed\n", #name), exit(1)

static hsa_status_t keep_last(hsa_agent_t agent, void *last) {
  *(hsa_agent_t *)last = agent;
  return HSA_STATUS_SUCCESS;
}

static void report(hsa_status_t status, hsa_queue_t *queue, void *signal) {
  (void)queue;
  printf("queue error %#x\n", status);
  FIND(hsa_signal_store_screlease)(*(hsa_signal_t *)signal, 0);
}

static void submit(hsa_queue_t *queue, hsa_packet_type_t type, hsa_signal_t dependency, hsa_signal_t done) {
  uint64_t index = FIND(hsa_queue_add_write_index_relaxed)(queue, 1);
  hsa_barrier_or_packet_t *packet = (hsa_barrier_or_packet_t *)queue->base_address + index;
  memset(packet, 0, sizeof *packet); // zeros are no packet until the doorbell rings
  usleep(2000);
  *packet = (hsa_barrier_or_packet_t){.header = HSA_PACKET_TYPE_INVALID, .dep_signal = {done, dependency}, .completion_signal = done};
  __atomic_store_n(&packet->header, type, __ATOMIC_RELEASE);
  FIND(hsa_signal_store_screlease)(queue->doorbell_signal, index);
}

static hsa_signal_value_t await(hsa_signal_t signal, uint64_t nanoseconds) {
  return FIND(hsa_signal_wait_scacquire)(signal, HSA_SIGNAL_CONDITION_EQ, 0, nanoseconds, HSA_WAIT_STATE_BLOCKED);
}

static void session(void) {
  hsa_agent_t gpu;
  hsa_queue_t *queue;
  hsa_signal_t gate, done;
  char name[64];
  HSA(hsa_init, );
  HSA(hsa_iterate_agents, keep_last, &gpu);
  HSA(hsa_agent_get_info, gpu, HSA_AGENT_INFO_NAME, name);
  HSA(hsa_signal_create, 1, 0, NULL, &gate);
  HSA(hsa_signal_create, 1, 0, NULL, &done);
  HSA(hsa_queue_create, gpu, 64, HSA_QUEUE_TYPE_MULTI, report, &done, 0, 0, &queue);

  submit(queue, HSA_PACKET_TYPE_BARRIER_OR, gate, done);
  hsa_signal_value_t before = await(done, 20000000);
  FIND(hsa_signal_store_screlease)(gate, 0);
  printf("%s: %ld then %ld\n", name, before, await(done, UINT64_MAX));

  FIND(hsa_signal_store_screlease)(done, 1);
  submit(queue, HSA_PACKET_TYPE_AGENT_DISPATCH, gate, done);
  await(done, UINT64_MAX);
  HSA(hsa_queue_destroy, queue);
  HSA(hsa_signal_destroy, gate);
  HSA(hsa_signal_destroy, done);
  HSA(hsa_shut_down, );
  fflush(stdout);
}

int main(void) {
  runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!runtime) return puts(dlerror()), 1;
  session();
  session();
  int status = 0;
  if (fork()) wait(&status);
  else session();
  return status != 0;
}
