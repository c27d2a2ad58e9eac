/* Takes the place of the HIP and OpenMP runtimes, so that the sample programs start without a GPU.
   Prints what a program registers, and copies the code that it points at into the folder $REGISTERED. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wrapper { unsigned magic, version; const char *bundle; void *unused; };
struct image { const char *start, *end; void *entries[2]; };
struct images { int count; struct image *images; };

static uint64_t word(const char *at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return value;
}

static void save(const char *code, uint64_t size) {
  static int count;
  char path[4096];
  if (!getenv("REGISTERED")) return;
  snprintf(path, sizeof path, "%s/%d", getenv("REGISTERED"), count++);
  FILE *file = fopen(path, "w");
  if (!file || fwrite(code, 1, size, file) != size || fclose(file)) abort();
}

static uint64_t bundle_size(const char *bundle) {
  if (!memcmp(bundle, "CCOB\2", 5)) return (uint32_t)word(bundle + 8);
  if (!memcmp(bundle, "CCOB\3", 5)) return word(bundle + 8);
  if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24)) abort();
  uint64_t end = 0;
  const char *row = bundle + 32;
  for (uint64_t left = word(bundle + 24); left; left--, row += 24 + word(row + 16))
    if (word(row) + word(row + 8) > end) end = word(row) + word(row + 8);
  return end;
}

void *__hipRegisterFatBinary(struct wrapper *w) {
  save(w->bundle, bundle_size(w->bundle));
  return w;
}

void __tgt_register_lib(struct images *all) {
  for (int i = 0; i < all->count; i++) save(all->images[i].start, all->images[i].end - all->images[i].start);
}

void __hipRegisterFunction(void *module, void *handle, char *name) {
  (void)module, (void)handle;
  printf("kernel %s\n", name);
}

void __tgt_unregister_lib(void) {}
void __hipRegisterVar(void) {}
void __hipRegisterManagedVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
void __hipUnregisterFatBinary(void) {}
int __hipPopCallConfiguration(void) { return 0; }
int hipLaunchKernel(void) { return 0; }
int main(void) { return 0; }
