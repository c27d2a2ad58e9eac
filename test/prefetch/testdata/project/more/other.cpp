#include "../marked.h"

static __global__ void once(unsigned *values) {
  PREFETCH("name=end dir=backward offset=0", 1);
  volatile unsigned *value = values + __builtin_amdgcn_workitem_id_x();
  *value = mix(*value);
  TARGET(end);
}

void mixOnce(unsigned *values) { once<<<1, 64>>>(values); }
