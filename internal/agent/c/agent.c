// The entry points that the HSA runtime calls for a library named in HSA_TOOLS_LIB.
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>

struct hsa_functions real;
struct hsa_loader loader;

static void *entry(const struct hsa_tables *tables, struct hsa_table_version *table, size_t offset) {
  if (table == tables->amd && table->size >= HSA_AMD_SIZE_WITH_INSERTED && offset >= HSA_AMD_INSERTED_AT)
    offset += HSA_AMD_INSERTED;
  return offset < table->size ? (char *)table + offset : NULL;
}

static bool read_functions(const struct hsa_tables *tables) {
#define READ(table, offset, name, result, parameters)                                                        \
  if (entry(tables, tables->table, offset))                                                                  \
    real.name = *(__typeof__(real.name) *)entry(tables, tables->table, offset);                              \
  else if (tables->table != tables->amd || offset < HSA_AMD_SIZE_OLDEST)                                     \
    return false;
  HSA_FUNCTIONS(READ)
  return real.get_extension_table(HSA_EXTENSION_LOADER, 1, sizeof loader, &loader) == HSA_SUCCESS;
}

static void write_functions(const struct hsa_tables *tables, const struct hsa_functions *functions) {
#define WRITE(table, offset, name, result, parameters)                                                       \
  if (real.name) *(__typeof__(real.name) *)entry(tables, tables->table, offset) = functions->name;
  HSA_FUNCTIONS(WRITE)
}

bool OnLoad(struct hsa_tables *tables) {
  const char *address = getenv("WAVEGRAFT_AGENT");
  if (!address) return false;
  if (!read_functions(tables)) {
    fputs("wavegraft: this HSA runtime is too old to observe; use ROCm 5.2 or later\n", stderr);
    return false;
  }
  if (!channel_open(address)) {
    fputs("wavegraft: this process cannot reach wavegraft, so its kernels are not recorded\n", stderr);
    return false;
  }
  struct hsa_functions hooked = real;
  hook_loads(&hooked);
  hook_memory(&hooked);
  hook_queues(&hooked);
  write_functions(tables, &hooked);
  atexit(leave_queues); // HIP neither destroys its queues nor shuts the runtime down
  report((struct message){.kind = EVENT_HELLO}, NULL);
  return true;
}

void OnUnload(void) {
  leave_queues();
  channel_close();
}
