// What the shim's files share. mmap needs no hook: the device files open the GPU's memory file.
#pragma once
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// EXPORT defines an exported function under a private C name, so that the C library's own
// prototypes, redirections and inline wrappers cannot get in its way.
#define EXPORT(type, name, ...)                 \
  type hook_##name(__VA_ARGS__) __asm__(#name); \
  type hook_##name(__VA_ARGS__)

// HOOK exports a function that can call the one it hides as NEXT(name). That is looked up at
// load time, because dlsym would disturb the program's dlerror, or at once if another library's
// constructor comes first.
#define HOOK(type, name, ...)                                  \
  static void *next_##name;                                    \
  __attribute__((constructor)) static void find_##name(void) { \
    next_##name = dlsym(RTLD_NEXT, #name);                     \
    dlerror();                                                 \
  }                                                            \
  EXPORT(type, name, __VA_ARGS__)

#define NEXT(name) (next_##name ? (void)0 : find_##name(), (__typeof__(&hook_##name))next_##name)

#pragma GCC visibility push(hidden)

// The driver's folder, or NULL if this process has no virtual GPU.
const char *driver_dir(void);

// Opens /dev/kfd or a render node. Of the flags, only O_CLOEXEC matters.
int open_device(int flags);

// Whether fd came from open_device, whatever was closed or duplicated since.
bool is_device(int fd);

// libdrm's number for the GPU's family, known once a device has been opened.
extern _Atomic uint32_t drm_family;

#pragma GCC visibility pop
