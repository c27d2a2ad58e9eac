// Asks the agent for queues as hsa_amd_queue_create's callers do, and prints what reaches a stand-in for the runtime.
// The requests are filled by offset, from hsa_amd_queue_create_desc_t in AMD's hsa_ext_amd.h.
#include "../c/agent.h"

#include <stdio.h>

static struct hsa_queue made;

static hsa_status succeed(void) { return HSA_SUCCESS; }

static hsa_status intercept(hsa_handle gpu, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t scratch,
                            uint32_t lds, struct hsa_queue **queue) {
  printf("intercepted: gpu %d, %u packets, type %u, callback %p, data %p, scratch %u, lds %d\n", (int)gpu, size, type,
         on_error, data, scratch, (int)lds);
  *queue = &made;
  return HSA_SUCCESS;
}

static hsa_status prioritise(struct hsa_queue *queue, uint32_t priority) {
  printf("priority %u\n", priority);
  return queue != &made;
}

static hsa_status mask(struct hsa_queue *queue, uint32_t bits, const uint32_t *words) {
  printf("mask of %u bits at %p\n", bits, (void *)words);
  return queue != &made;
}

static hsa_status refuse(hsa_handle gpu, struct hsa_queue_request *requests, uint32_t count) {
  printf("passed on: gpu %d, %u of engine %d\n", (int)gpu, count, ((char *)requests)[4]);
  return 7;
}

int main(void) {
  real = (struct hsa_functions){
      .signal_create = (void *)succeed, .enable_profiling = (void *)succeed, .intercept_register = (void *)succeed,
      .intercept_create = intercept, .queue_set_priority = prioritise, .queue_set_cu_mask = mask, .queues_create = refuse};
  struct hsa_functions hooked = real;
  hook_queues(&hooked);
  union {
    uint32_t words[24];
    struct hsa_queue *pointers[12];
  } requests[] = {
      {{1, [4 / 4] = 1}},
      {{1, [8 / 4] = 4096, [12 / 4] = 2, [16 / 4] = 0x10, [24 / 4] = 0x20, [40 / 4] = 0x30, [48 / 4] = 1, [52 / 4] = 48, [56 / 4] = 32}},
  };
  hsa_status status = hooked.queues_create(3, (void *)requests, 2);
  printf("status %d, queue %s\n", status, requests[1].pointers[32 / 8] == &made ? "returned" : "missing");
}
