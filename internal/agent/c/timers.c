// Times dispatches by the stamps that the GPU writes into a packet's completion signal.
#include "agent.h"

#include <stdlib.h>
#include <time.h>

enum {
  // Converting stamps can cost the runtime a call to the driver, so it is done for many at once.
  HARVEST_INTERVAL = 1000000, // ns
  LAST_PATIENCE = 20000000,   // in the runtime's ticks, which are ns
};

enum role { WHOLE, BEFORE, AFTER };

struct timer {
  struct timer *next;
  hsa_handle signal;
  enum role role;
};

static bool keep_spare(struct timers *timers) {
  while (!timers->spare || !timers->spare->next) {
    struct timer *timer = malloc(sizeof *timer);
    // With the GPU as its only consumer, a signal raises no interrupt.
    if (!timer || real.signal_create(1, 1, &timers->gpu, &timer->signal)) {
      free(timer);
      return false;
    }
    timer->next = timers->spare;
    timers->spare = timer;
  }
  return true;
}

static hsa_handle start(struct timers *timers, enum role role) {
  struct timer *timer = timers->spare;
  timers->spare = timer->next;
  *timer = (struct timer){.signal = timer->signal, .role = role};
  real.signal_store(timer->signal, 1);
  *(timers->oldest ? &timers->newest->next : &timers->oldest) = timer;
  timers->newest = timer;
  return timer->signal;
}

struct hsa_packet *time_packet(struct timers *timers, struct hsa_packet *packet) {
  if (timers->failed || (timers->failed = !keep_spare(timers))) return packet + 1;
  if (!packet->completion) {
    packet->completion = start(timers, WHOLE);
    return packet + 1;
  }
  // The program may read the stamps in its own signal, so that stays, and barriers on both sides are timed.
  packet[1] = packet[0];
  packet[0] = (struct hsa_packet){.header = HSA_PACKET_BARRIER_AND | (packet[1].header & HSA_PACKET_WAITS),
                                  .completion = start(timers, BEFORE)};
  packet[2] = (struct hsa_packet){.header = HSA_PACKET_BARRIER_AND | HSA_PACKET_WAITS, .completion = start(timers, AFTER)};
  return packet + 3;
}

static bool finished(const struct timer *timer, bool patient) {
  return real.signal_load(timer->signal) < 1 ||
         (patient && real.signal_wait(timer->signal, HSA_SIGNAL_LESS, 1, LAST_PATIENCE, HSA_WAIT_BLOCKED) < 1);
}

void harvest_timers(struct timers *timers, uint64_t queue, bool last) {
  // The barrier behind a dispatch may still be on its way when the program has seen that end.
  for (struct timer *timer; (timer = timers->oldest) && finished(timer, last && timer->role == AFTER);) {
    uint64_t stamps[2];
    if (real.dispatch_time(timers->gpu, timer->signal, stamps)) stamps[0] = stamps[1] = 0;
    if (timer->role == BEFORE) timers->opened = stamps[1];
    if (timer->role == AFTER) note((struct message){.kind = EVENT_TIMED, .arg = {queue, timers->opened, stamps[0]}});
    if (timer->role == WHOLE) note((struct message){.kind = EVENT_TIMED, .arg = {queue, stamps[0], stamps[1]}});
    timers->oldest = timer->next;
    timer->next = timers->spare;
    timers->spare = timer;
  }
}

bool harvest_due(void) {
  static int64_t last;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  int64_t now = clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
  if (now - last < HARVEST_INTERVAL) return false;
  last = now;
  return true;
}

static void destroy(struct timer *timer) {
  for (struct timer *next; timer; timer = next) {
    next = timer->next;
    real.signal_destroy(timer->signal);
    free(timer);
  }
}

void destroy_timers(struct timers *timers) {
  destroy(timers->oldest);
  destroy(timers->spare);
}
