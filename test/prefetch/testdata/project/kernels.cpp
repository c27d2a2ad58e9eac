#include "marked.h"

template <int Step> __global__ void twice(unsigned *values) {
  PREFETCH("name=second dir=forward offset=0", 2);
  PREFETCH("name=second dir=forward offset=100", 2);
  volatile unsigned *value = values + Step * __builtin_amdgcn_workitem_id_x();
  *value = mix(*value);
  TARGET(second);
  *value = mix(*value);
}

void mixTwice(unsigned *values) { twice<1><<<1, 64>>>(values); }
