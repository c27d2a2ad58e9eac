// The agent lives in the user's program. It tells wavegraft what the program loads and launches,
// and obeys; every decision is made on the other side. protocol.go describes the messages.
#pragma once
#include "hsa.h"

#pragma GCC visibility push(hidden)

enum kind {
  EVENT_HELLO = 1,
  EVENT_LOADING,
  EVENT_LOADED,
  EVENT_REFUSED,
  EVENT_UNLOADING,
  EVENT_QUEUE_CREATED,
  EVENT_QUEUE_DESTROYED,
  EVENT_DISPATCH,
  EVENT_REPEAT,
  EVENT_TIMED,
  EVENT_LEAVING,
  EVENT_ALLOCATING,
  EVENT_ALLOCATED,
  EVENT_FREEING,
  EVENT_QUERY,
  EVENT_MAPPED,
  EVENT_UNMAPPING,
  EVENT_REACHABLE,
  EVENT_PAUSED,
  EVENT_NOT_HELD,
  ORDER_DONE,
  ORDER_LOAD,
  ORDER_UNLOAD,
  ORDER_MAP,
  ORDER_PIN,
  ORDER_UNPIN,
  ORDER_FIND_SYMBOL,
  ORDER_DEFINE,
  ORDER_LIST_LIBRARIES,
  ORDER_NAME_GPU,
  ORDER_WATCH_MEMORY,
  ORDER_ALLOCATE,
  ORDER_FREE,
  ORDER_COPY,
  ORDER_PEEK,
  ORDER_RUN,
  ORDER_REACHES,
  RESULT,
};

// A message is this header and then size bytes.
struct message {
  uint64_t kind, arg[6], size;
};

// The runtime's functions as they were before the agent replaced some of them.
#define HSA_DECLARE(table, offset, name, result, parameters) result(*name) parameters;
extern struct hsa_functions {
  HSA_FUNCTIONS(HSA_DECLARE)
} real;
extern struct hsa_loader loader;

// channel.c. One conversation goes on at a time, so a caller of tell or ask holds the lock.
// Once wavegraft is gone, both fail and the program runs on as it is.
bool channel_open(const char *name);
void channel_close(void);
void channel_lock(void);
void channel_unlock(void);
bool channel_held(void); // by this thread
// channel_try_lock gives up if wavegraft is gone, or if the lock stays taken, as it may at the process's exit.
bool channel_try_lock(void);
bool tell(struct message, const void *payload);
// note needs no lock, and never waits for it: the message goes out ahead of the next event.
void note(struct message);
// ask obeys orders until wavegraft is done with the event. message becomes the last answer.
bool ask(struct message *message, const void *payload);
// report takes the lock and asks.
void report(struct message, const void *payload);

// orders.c. obey takes over payload and fd, and sends the result.
bool obey(const struct message *order, char *payload, int fd);

// loads.c, memory.c and queues.c put their hooks into the functions that the program will call.
void hook_loads(struct hsa_functions *);
void hook_memory(struct hsa_functions *);
void hook_queues(struct hsa_functions *);
// forget_verdicts makes the next dispatch of every kernel ask again. The caller holds the lock.
void forget_verdicts(void);
// leave_queues reports the last times, before the runtime or the process ends.
void leave_queues(void);
// watch_memory makes the program wait for an answer to each event about memory. The caller holds the lock.
void watch_memory(void);
hsa_status copy_memory(uint64_t to, uint64_t from, size_t size);

// timers.c. Each queue has its own, which the channel's lock guards.
struct timers {
  hsa_handle gpu;
  struct timer *oldest, *newest, *spare;
  uint64_t opened; // when the dispatch that is being waited for began
  bool failed;     // no more are timed, so that times and dispatches stay in step
};
// time_packet may put a packet on either side of a dispatch, and returns their end.
struct hsa_packet *time_packet(struct timers *, struct hsa_packet *);
// harvest_timers notes the times of the dispatches that have finished, in the order of their launch.
void harvest_timers(struct timers *, uint64_t queue, bool last);
bool harvest_due(void);
void destroy_timers(struct timers *);

// holds.c. hold writes the packets that stop a queue before and after a dispatch, and returns their
// end. It sets first if no earlier hold is pending there.
struct holds;
struct hsa_packet *hold(struct holds **, uint64_t queue, const struct hsa_packet *, struct hsa_packet *out, bool *first);
// await_holds keeps the launching thread from running ahead, for as long as the GPU gets on without it.
void await_holds(struct holds *);
void free_holds(struct holds *);
// run_alone runs a packet on a queue that nothing else uses, and waits. The caller holds the lock.
hsa_status run_alone(hsa_handle gpu, struct hsa_packet);
void forget_own_queues(void);
bool reaches(hsa_handle gpu, uint64_t address);

#pragma GCC visibility pop
