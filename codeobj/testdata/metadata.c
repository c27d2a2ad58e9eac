// Prints what AMD's code object manager, through which HIP reads metadata, finds in a code object:
// its target, then each kernel's symbol and scratch size.
#include <amd_comgr.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                         \
  if ((call) != AMD_COMGR_STATUS_SUCCESS) { \
    fprintf(stderr, "%s failed\n", #call);  \
    exit(1);                                \
  }

static char text[4096];

static void print(amd_comgr_metadata_node_t map, const char *key) {
  amd_comgr_metadata_node_t value;
  size_t size = sizeof text;
  CHECK(amd_comgr_metadata_lookup(map, key, &value));
  CHECK(amd_comgr_get_metadata_string(value, &size, NULL));
  CHECK(amd_comgr_get_metadata_string(value, &size, text));
  printf(" %s", text);
}

int main(void) {
  static char image[1 << 20];
  size_t size = fread(image, 1, sizeof image, stdin), count;
  amd_comgr_data_t data;
  amd_comgr_metadata_node_t root, kernels, kernel;
  CHECK(amd_comgr_create_data(AMD_COMGR_DATA_KIND_EXECUTABLE, &data));
  CHECK(amd_comgr_set_data(data, size, image));
  CHECK(amd_comgr_get_data_isa_name(data, &size, NULL));
  CHECK(amd_comgr_get_data_isa_name(data, &size, text));
  printf("%s", text);
  CHECK(amd_comgr_get_data_metadata(data, &root));
  CHECK(amd_comgr_metadata_lookup(root, "amdhsa.kernels", &kernels));
  CHECK(amd_comgr_get_metadata_list_size(kernels, &count));
  for (size_t i = 0; i < count; i++) {
    CHECK(amd_comgr_index_list_metadata(kernels, i, &kernel));
    print(kernel, ".symbol");
    print(kernel, ".private_segment_fixed_size");
  }
  return 0;
}
