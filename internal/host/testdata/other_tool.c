// Someone else's HSA tool. Like a profiler, it makes the program's queues itself.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { QUEUE_CREATE = 72 / 8, INTERCEPT_CREATE = 296 / 8, INTERCEPT_REGISTER = 304 / 8 }; // in ROCm 5.2

typedef void (*writer)(const void *, uint64_t);
typedef int (*creator)(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, void **);
static creator intercept_create;
static int (*intercept_register)(void *, void (*)(const void *, uint64_t, uint64_t, void *, writer), void *);

static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data, writer write) {
  (void)data;
  printf("other tool: packet %d\n", (int)index);
  write(packets, count);
}

static int create(uint64_t gpu, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t scratch,
                  uint32_t lds, void **queue) {
  int status = intercept_create(gpu, size, type, on_error, data, scratch, lds, queue);
  return status ? status : intercept_register(*queue, on_packets, NULL);
}

bool OnLoad(void ***tables) {
  void **core = tables[2], **amd = tables[3];
  intercept_create = amd[INTERCEPT_CREATE];
  intercept_register = amd[INTERCEPT_REGISTER];
  core[QUEUE_CREATE] = create;
  return true;
}
