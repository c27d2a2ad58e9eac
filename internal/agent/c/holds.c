// Holds stop a queue before and after a kernel, so that wavegraft can look at memory there.
//
// A pause is two packets: one tells that the GPU has arrived, and one waits for a gate. A thread
// of our own reports it and opens the gate, since the kernel may be waiting for the launching thread.
#define _GNU_SOURCE
#include "agent.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PATIENCE_SECONDS = 1, OWN_QUEUE_SIZE = 64 };
static const int64_t ARRIVALS_START = INT64_MAX / 2;

struct holds {
  uint64_t queue;
  hsa_handle arrivals, gates[2]; // pauses take the gates in turn, so one is shut while the other is passed
  pthread_mutex_t lock;
  pthread_cond_t progress;
  uint64_t written, served;
  bool serving;
};

static void *serve_pauses(void *data) {
  struct holds *h = data;
  for (bool more = true; more;) {
    int64_t before = ARRIVALS_START - h->served;
    while (real.signal_wait(h->arrivals, HSA_SIGNAL_LESS, before, UINT64_MAX, HSA_WAIT_BLOCKED) >= before) continue;
    pthread_mutex_lock(&h->lock);
    h->serving = true;
    pthread_mutex_unlock(&h->lock);
    report((struct message){.kind = EVENT_PAUSED, .arg = {h->queue}}, NULL);

    pthread_mutex_lock(&h->lock);
    real.signal_store(h->gates[(h->served + 1) % 2], 1);
    real.signal_store(h->gates[h->served % 2], 0);
    h->serving = false;
    more = ++h->served < h->written;
    pthread_cond_broadcast(&h->progress);
    pthread_mutex_unlock(&h->lock);
  }
  return NULL;
}

// The thread lives only while there are pauses, and takes none of the program's signals.
static bool start_thread(struct holds *h) {
  sigset_t all, old;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  bool started = !pthread_create(&thread, NULL, serve_pauses, h) && !pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  return started;
}

void free_holds(struct holds *h) {
  if (!h) return;
  pthread_mutex_lock(&h->lock);
  bool in_use = h->served < h->written; // by a thread that now waits for ever
  pthread_mutex_unlock(&h->lock);
  if (in_use) return;
  for (hsa_handle *signal = (hsa_handle[]){h->arrivals, h->gates[0], h->gates[1], 0}; *signal; signal++)
    real.signal_destroy(*signal);
  free(h);
}

static struct holds *new_holds(uint64_t queue) {
  struct holds *h = malloc(sizeof *h);
  if (!h) return NULL;
  *h = (struct holds){.queue = queue, .lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};
  if (!real.signal_create(ARRIVALS_START, 0, NULL, &h->arrivals) && !real.signal_create(1, 0, NULL, &h->gates[0]) &&
      !real.signal_create(1, 0, NULL, &h->gates[1]))
    return h;
  free_holds(h);
  return NULL;
}

static struct hsa_packet *write_pause(struct holds *h, hsa_handle completion, struct hsa_packet *out) {
  const uint16_t header = HSA_PACKET_BARRIER_AND | HSA_PACKET_WAITS | HSA_ACQUIRE_SYSTEM | HSA_RELEASE_SYSTEM;
  out[0] = (struct hsa_packet){.header = header, .completion = h->arrivals};
  out[1] = (struct hsa_packet){.header = header, .completion = completion};
  memcpy((char *)&out[1] + HSA_BARRIER_DEPENDENCIES, &h->gates[h->written++ % 2], sizeof(hsa_handle));
  return out + 2;
}

struct hsa_packet *hold(struct holds **holds, uint64_t queue, const struct hsa_packet *packet, struct hsa_packet *out,
                        bool *first) {
  struct holds *h = *holds ? *holds : (*holds = new_holds(queue));
  bool held = false;
  if (h) {
    pthread_mutex_lock(&h->lock);
    bool idle = h->served == h->written;
    if ((held = !idle || start_thread(h))) {
      *first |= idle;
      out = write_pause(h, 0, out);
      *out = *packet;
      out->header |= HSA_PACKET_WAITS;
      out->completion = 0;
      out = write_pause(h, packet->completion, out + 1);
    }
    pthread_mutex_unlock(&h->lock);
  }
  if (held) return out;
  report((struct message){.kind = EVENT_NOT_HELD, .arg = {queue}}, NULL);
  *out = *packet;
  return out + 1;
}

void await_holds(struct holds *h) {
  pthread_mutex_lock(&h->lock);
  for (bool patient = true; h->served < h->written && (patient || h->serving);) {
    uint64_t served = h->served;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    patient = !pthread_cond_timedwait(&h->progress, &h->lock, &deadline) || served != h->served;
  }
  pthread_mutex_unlock(&h->lock);
}

// A queue of wavegraft's own on each GPU. The list is guarded by the channel's lock.
static struct own_queue {
  struct own_queue *next;
  hsa_handle gpu, done;
  struct hsa_queue *handle;
} *own_queues;

void forget_own_queues(void) { own_queues = NULL; }

hsa_status run_alone(hsa_handle gpu, struct hsa_packet packet) {
  struct own_queue *q = own_queues;
  while (q && q->gpu != gpu) q = q->next;
  if (!q) {
    if (!(q = calloc(1, sizeof *q))) return HSA_ERROR_OUT_OF_RESOURCES;
    *q = (struct own_queue){.next = own_queues, .gpu = gpu};
    own_queues = q;
  }
  hsa_status status = q->done ? HSA_SUCCESS : real.signal_create(0, 0, NULL, &q->done);
  if (!status && !q->handle) status = real.queue_create(gpu, OWN_QUEUE_SIZE, 0, NULL, NULL, 0, 0, &q->handle);
  if (status) return status;

  uint32_t first_word = (packet.header | HSA_ACQUIRE_SYSTEM | HSA_RELEASE_SYSTEM) | (uint32_t)packet.dimensions << 16;
  uint64_t index = real.queue_add_write_index(q->handle, 1);
  char *slot = (char *)q->handle->ring + index % q->handle->size * sizeof packet;
  real.signal_store(packet.completion = q->done, 1);
  memcpy(slot + sizeof first_word, (char *)&packet + sizeof first_word, sizeof packet - sizeof first_word);
  __atomic_store_n((uint32_t *)slot, first_word, __ATOMIC_RELEASE);
  real.signal_store(q->handle->doorbell, index);
  while (real.signal_wait(q->done, HSA_SIGNAL_LESS, 1, UINT64_MAX, HSA_WAIT_BLOCKED) > 0) continue;
  return HSA_SUCCESS;
}

// Memory that the runtime does not know is the process's own, which every GPU reaches or none.
bool reaches(hsa_handle gpu, uint64_t address) {
  struct hsa_pointer pointer = {.size_of_this = sizeof pointer};
  uint32_t count = 0;
  hsa_handle *agents = NULL;
  bool found = real.pointer_info(address, &pointer, malloc, &count, &agents) || pointer.type == HSA_POINTER_UNKNOWN ||
               pointer.owner == gpu;
  for (uint32_t i = 0; !found && i < count; i++) found = agents[i] == gpu;
  free(agents);
  return found;
}
