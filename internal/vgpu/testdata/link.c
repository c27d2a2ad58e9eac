// Prints whether the HSA runtime believes that the GPU can do atomics of 32 and of 64 bits on host memory.
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>

static hsa_agent_t agents[2]; // by hsa_device_type_t

static hsa_status_t note(hsa_agent_t agent, void *unused) {
  (void)unused;
  hsa_device_type_t type;
  hsa_status_t status = hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (!status) agents[type == HSA_DEVICE_TYPE_GPU] = agent;
  return status;
}

static hsa_status_t show(hsa_amd_memory_pool_t pool, void *unused) {
  (void)unused;
  hsa_amd_memory_pool_link_info_t link;
  hsa_status_t status = hsa_amd_agent_memory_pool_get_info(agents[1], pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link);
  if (!status) printf("link atomics: %d %d\n", link.atomic_support_32bit, link.atomic_support_64bit);
  return status;
}

int main(void) { return hsa_init() || hsa_iterate_agents(note, NULL) || hsa_amd_agent_iterate_memory_pools(agents[0], show, NULL); }
