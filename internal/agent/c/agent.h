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
  RESULT,
};

// A message is this header and then size bytes.
struct message {
  uint64_t kind, arg[5], size;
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
bool tell(struct message, const void *payload);
// ask obeys orders until wavegraft is done with the event. message becomes the last answer.
bool ask(struct message *message, const void *payload);
// report takes the lock and asks.
void report(struct message, const void *payload);

// orders.c. obey takes over payload and fd, and sends the result.
bool obey(const struct message *order, char *payload, int fd);

// loads.c and queues.c put their hooks into the functions that the program will call.
void hook_loads(struct hsa_functions *);
void hook_queues(struct hsa_functions *);
// forget_verdicts makes the next dispatch of every kernel ask again. The caller holds the lock.
void forget_verdicts(void);

#pragma GCC visibility pop
