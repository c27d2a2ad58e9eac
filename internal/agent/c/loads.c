// Hooks that report the program's code objects as they come and go.
#include "agent.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

// The runtime does not show what a reader holds, and undefined symbols must be bound before the load.
struct reader {
  struct reader *next;
  hsa_handle handle;
  const void *image;
  size_t size;
  bool mapped;
};
static struct reader *readers; // guarded by the channel's lock

static struct reader **find_reader(hsa_handle handle) {
  struct reader **link = &readers;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  return link;
}

static void remember_reader(struct reader reader) {
  struct reader *copy = malloc(sizeof *copy);
  if (!copy) return;
  channel_lock();
  reader.next = readers;
  *(readers = copy) = reader;
  channel_unlock();
}

static hsa_status reader_from_memory(const void *image, size_t size, hsa_handle *handle) {
  hsa_status status = real.reader_from_memory(image, size, handle);
  if (!status) remember_reader((struct reader){.handle = *handle, .image = image, .size = size});
  return status;
}

static hsa_status reader_from_file(int fd, hsa_handle *handle) {
  hsa_status status = real.reader_from_file(fd, handle);
  struct stat file;
  if (status || fstat(fd, &file)) return status;
  void *image = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (image != MAP_FAILED)
    remember_reader((struct reader){.handle = *handle, .image = image, .size = file.st_size, .mapped = true});
  return status;
}

static hsa_status reader_destroy(hsa_handle handle) {
  channel_lock();
  struct reader **link = find_reader(handle), *reader = *link;
  if (reader) *link = reader->next;
  channel_unlock();
  if (reader && reader->mapped) munmap((void *)reader->image, reader->size);
  free(reader);
  return real.reader_destroy(handle);
}

// report_reader sends the reader's image with the event, if it is known.
static void report_reader(struct message event, hsa_handle handle) {
  channel_lock();
  const struct reader *reader = *find_reader(handle);
  if (reader) {
    event.size = reader->size;
    ask(&event, reader->image);
  }
  channel_unlock();
}

static void report_loaded(hsa_handle executable, hsa_handle gpu, hsa_handle loaded) {
  struct message event = {.kind = EVENT_LOADED, .arg = {executable, gpu}};
  uint64_t image;
  if (loader.loaded_get_info(loaded, HSA_LOADED_DELTA, &event.arg[2]) ||
      loader.loaded_get_info(loaded, HSA_LOADED_IMAGE, &image) ||
      loader.loaded_get_info(loaded, HSA_LOADED_IMAGE_SIZE, &event.size))
    return;
  report(event, (const void *)image);
}

static hsa_status executable_load(hsa_handle executable, hsa_handle gpu, hsa_handle reader, const char *options,
                                  hsa_handle *loaded) {
  hsa_handle own;
  if (!loaded) loaded = &own;
  report_reader((struct message){.kind = EVENT_LOADING, .arg = {executable, gpu}}, reader);
  hsa_status status = real.executable_load(executable, gpu, reader, options, loaded);
  if (status)
    report_reader((struct message){.kind = EVENT_REFUSED, .arg = {executable, gpu, status}}, reader);
  else
    report_loaded(executable, gpu, *loaded);
  return status;
}

static hsa_status keep_last(hsa_handle executable, hsa_handle loaded, void *last) {
  (void)executable;
  *(hsa_handle *)last = loaded;
  return HSA_SUCCESS;
}

// The older way to load, which takes no reader and returns no handle.
static hsa_status executable_load_code_object(hsa_handle executable, hsa_handle gpu, hsa_handle object,
                                              const char *options) {
  hsa_handle loaded = 0;
  hsa_status status = real.executable_load_code_object(executable, gpu, object, options);
  if (!status && !loader.iterate_loaded(executable, keep_last, &loaded)) report_loaded(executable, gpu, loaded);
  return status;
}

static hsa_status executable_destroy(hsa_handle executable) {
  channel_lock();
  forget_verdicts(); // the next load may get the same addresses
  ask(&(struct message){.kind = EVENT_UNLOADING, .arg = {executable}}, NULL);
  channel_unlock();
  return real.executable_destroy(executable);
}

void hook_loads(struct hsa_functions *functions) {
  functions->reader_from_memory = reader_from_memory;
  functions->reader_from_file = reader_from_file;
  functions->reader_destroy = reader_destroy;
  functions->executable_load = executable_load;
  functions->executable_load_code_object = executable_load_code_object;
  functions->executable_destroy = executable_destroy;
}
