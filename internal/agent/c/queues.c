// Hooks that put the agent between the program's queues and the GPU.
#include "agent.h"

#include <stdlib.h>

enum {
  VERDICT_BITS = 8,
  MARKS_PER_RING = 16,
  MARKS_KEPT = 2 * MARKS_PER_RING,
  SPARE_SLOTS = 2,          // the runtime wants to keep these free
  PACKETS_PER_DISPATCH = 5, // at most: the kernel between two pauses
  STANDING = 1,             // flags of a verdict
  TIMED = 2,
  HELD = 4,
};
static const int64_t MARK_SIGNAL_START = INT64_MAX / 2;

// What wavegraft said to do with the dispatches of one kernel.
struct verdict {
  uint64_t generation, original_kernel, original_scratch_size;
  uint64_t kernel, scratch_size, collector, collector_group, context; // no kernel: the packet passes as it is
  bool timed, held;
};

struct queue {
  struct queue *next;
  struct hsa_queue *handle;
  hsa_handle gpu;
  bool cooperative;
  struct holds *holds;
  struct verdict verdicts[1 << VERDICT_BITS];
  struct timers timers;

  // A mark is an empty barrier packet that takes 1 from the signal when the GPU gets to it.
  hsa_handle signal;
  uint64_t written, marks_written, marks_passed, mark_index[MARKS_KEPT];
};

// Both are guarded by the channel's lock. The runtime handles one queue's packets at a time.
static struct queue *queues;
static uint64_t generation = 1;

void forget_verdicts(void) { generation++; }

// A launch costs a round trip only the first time, unless wavegraft wants to be asked again.
static struct verdict decide(struct queue *queue, const struct hsa_packet *packet) {
  struct verdict *kept = &queue->verdicts[packet->kernel * 0x9e3779b97f4a7c15 >> (64 - VERDICT_BITS)];
  struct message message = {.kind = EVENT_DISPATCH, .arg = {(uintptr_t)queue}, .size = sizeof *packet};
  struct verdict verdict = {0};
  channel_lock();
  if (harvest_due())
    for (struct queue *each = queues; each; each = each->next) harvest_timers(&each->timers, (uintptr_t)each, false);
  if (kept->generation == generation && kept->original_kernel == packet->kernel &&
      kept->original_scratch_size == packet->scratch_size) {
    message.kind = EVENT_REPEAT;
    if (tell(message, packet)) verdict = *kept;
  } else if (ask(&message, packet)) {
    const uint64_t *arg = message.arg;
    verdict = (struct verdict){
        generation, packet->kernel, packet->scratch_size, arg[0], arg[1], arg[2], arg[3], arg[5], arg[4] & TIMED,
        arg[4] & HELD};
    if (arg[4] & STANDING) *kept = verdict;
  }
  channel_unlock();
  return verdict;
}

static struct hsa_packet *time_if(bool timed, struct queue *queue, struct hsa_packet *packet) {
  if (!timed) return packet + 1;
  channel_lock();
  struct hsa_packet *end = time_packet(&queue->timers, packet);
  channel_unlock();
  return end;
}

// rewrite writes the packets that stand for one of the program's, and returns their end.
static struct hsa_packet *rewrite(struct queue *queue, const struct hsa_packet *packet, struct hsa_packet *out,
                                  bool *waits) {
  out[0] = *packet;
  if ((packet->header & HSA_PACKET_TYPE) != HSA_PACKET_DISPATCH) return out + 1;
  struct verdict verdict = decide(queue, packet);
  if (verdict.held) return hold(&queue->holds, (uintptr_t)queue, packet, out, waits);
  if (!verdict.kernel) return time_if(verdict.timed, queue, out);

  out[0].header |= HSA_PACKET_WAITS | (packet->header & HSA_RELEASE_SYSTEM ? 0 : HSA_RELEASE_AGENT);
  out[0].kernel = verdict.kernel;
  out[0].scratch_size = verdict.scratch_size;
  out[0].completion = 0;
  if (verdict.context) { // which the host has just written
    out[0].context = verdict.context;
    out[0].header = (out[0].header & ~HSA_ACQUIRE_AGENT) | HSA_ACQUIRE_SYSTEM;
  }
  out = time_if(verdict.timed, queue, out);
  *out = (struct hsa_packet){
      .header = HSA_PACKET_DISPATCH | HSA_PACKET_WAITS | HSA_ACQUIRE_AGENT | HSA_RELEASE_SYSTEM,
      .dimensions = 1,
      .group = {verdict.collector_group, 1, 1},
      .grid = {verdict.collector_group, 1, 1},
      .kernel = verdict.collector,
      .completion = packet->completion,
  };
  return out + 1;
}

// index_of_mark returns where the nth mark lies among the packets written, counting marks from 1.
static uint64_t index_of_mark(const struct queue *queue, uint64_t n) { return queue->mark_index[n % MARKS_KEPT]; }

// When the GPU's ring is full, ROCm 5 sets packets aside, and then aborts or reorders them. So the
// ring must never fill. The runtime hides its read index, and marks stand in for it.
static void wait_for_room(struct queue *queue, uint64_t count) {
  while (queue->marks_passed < queue->marks_written &&
         queue->written + count + SPARE_SLOTS > index_of_mark(queue, queue->marks_passed) + queue->handle->size) {
    int64_t before = MARK_SIGNAL_START - queue->marks_passed;
    if (real.signal_wait(queue->signal, HSA_SIGNAL_LESS, before, UINT64_MAX, HSA_WAIT_BLOCKED) < before)
      queue->marks_passed++;
  }
}

static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data, hsa_packet_writer write) {
  (void)index;
  struct queue *queue = data;
  struct hsa_packet out[count * PACKETS_PER_DISPATCH + 1], *end = out;
  bool waits = false;
  for (uint64_t i = 0; i < count; i++) end = rewrite(queue, (const struct hsa_packet *)packets + i, end, &waits);

  wait_for_room(queue, end - out + 1);
  queue->written += end - out;
  if (queue->written > index_of_mark(queue, queue->marks_written) + queue->handle->size / MARKS_PER_RING) {
    *end++ = (struct hsa_packet){.header = HSA_PACKET_BARRIER_AND, .completion = queue->signal};
    queue->mark_index[++queue->marks_written % MARKS_KEPT] = queue->written++;
  }
  write(out, end - out); // once only: a second call crashes ROCm 5
  if (waits) await_holds(queue->holds);
}

static struct hsa_queue *find_cooperative(hsa_handle gpu) {
  channel_lock();
  const struct queue *queue = queues;
  while (queue && !(queue->cooperative && queue->gpu == gpu)) queue = queue->next;
  struct hsa_queue *handle = queue ? queue->handle : NULL;
  channel_unlock();
  return handle;
}

// queue_create also stands in for intercept_create, so that another tool's queues are seen too.
static hsa_status queue_create(hsa_handle gpu, uint32_t size, uint32_t type, void *on_error, void *data,
                               uint32_t scratch_size, uint32_t lds_size, struct hsa_queue **handle) {
  // A GPU has one cooperative queue, which the runtime owns: it is wrapped once and never destroyed.
  bool cooperative = type == HSA_QUEUE_COOPERATIVE;
  if (cooperative && handle && (*handle = find_cooperative(gpu))) return HSA_SUCCESS;

  struct queue *queue = calloc(1, sizeof *queue);
  if (!queue) return HSA_ERROR_OUT_OF_RESOURCES;
  hsa_status status = real.signal_create(MARK_SIGNAL_START, 0, NULL, &queue->signal);
  if (!status) status = real.intercept_create(gpu, size, type, on_error, data, scratch_size, lds_size, handle);
  if (status) {
    if (queue->signal) real.signal_destroy(queue->signal);
    free(queue);
    return status;
  }
  queue->handle = *handle;
  queue->gpu = queue->timers.gpu = gpu;
  real.enable_profiling(*handle, true); // as HIP does for all its queues
  queue->cooperative = cooperative;
  channel_lock();
  queue->next = queues;
  queues = queue;
  ask(&(struct message){.kind = EVENT_QUEUE_CREATED, .arg = {(uintptr_t)queue, gpu}}, NULL);
  channel_unlock();
  return real.intercept_register(*handle, on_packets, queue);
}

static hsa_status queue_destroy(struct hsa_queue *handle) {
  channel_lock();
  struct queue **link = &queues;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  struct queue *queue = *link;
  if (queue && !queue->cooperative) {
    *link = queue->next;
    harvest_timers(&queue->timers, (uintptr_t)queue, true);
  }
  channel_unlock();
  if (queue && queue->cooperative) return HSA_SUCCESS;

  hsa_status status = real.queue_destroy(handle);
  if (queue) {
    report((struct message){.kind = EVENT_QUEUE_DESTROYED, .arg = {(uintptr_t)queue}}, NULL);
    real.signal_destroy(queue->signal);
    destroy_timers(&queue->timers);
    free_holds(queue->holds);
    free(queue);
  }
  return status;
}

// The runtime cannot intercept a queue that it makes from a request, so one is made in the older way. Its ring
// then lies in host memory, whatever was asked for.
static hsa_status create_as_requested(hsa_handle gpu, struct hsa_queue_request *r) {
  if (r->engine != HSA_ENGINE_COMPUTE) return real.queues_create(gpu, r, 1);
  r->queue = NULL;
  hsa_status status = queue_create(gpu, r->ring_bytes / sizeof(struct hsa_packet), r->type, r->on_error, r->data,
                                   r->scratch_size, UINT32_MAX, &r->queue);
  if (status) return status;
  if (r->priority != HSA_PRIORITY_NORMAL) status = real.queue_set_priority(r->queue, r->priority);
  if (!status && r->cu_mask_bits) status = real.queue_set_cu_mask(r->queue, r->cu_mask_bits, r->cu_mask);
  if (status) queue_destroy(r->queue), r->queue = NULL;
  return status;
}

static hsa_status queues_create(hsa_handle gpu, struct hsa_queue_request *requests, uint32_t count) {
  if (!requests || !count || requests->version != HSA_QUEUE_REQUEST_VERSION) return real.queues_create(gpu, requests, count);
  hsa_status first_failure = HSA_SUCCESS;
  for (uint32_t i = 0; i < count; i++) {
    hsa_status status = create_as_requested(gpu, &requests[i]);
    if (!first_failure) first_failure = status;
  }
  return first_failure;
}

void leave_queues(void) {
  if (!channel_try_lock()) return;
  for (struct queue *queue = queues; queue; queue = queue->next) harvest_timers(&queue->timers, (uintptr_t)queue, true);
  tell((struct message){.kind = EVENT_LEAVING}, NULL);
  channel_unlock();
}

void hook_queues(struct hsa_functions *functions) {
  queues = NULL; // any that are left belong to a runtime that was shut down
  forget_own_queues();
  functions->queue_create = functions->intercept_create = queue_create;
  functions->queues_create = queues_create;
  functions->queue_destroy = queue_destroy;
}
