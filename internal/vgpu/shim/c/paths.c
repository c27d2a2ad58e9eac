// Shows the driver's files, which lie under root/ in its folder, at their usual paths.
#include "shim.h"

#include <alloca.h>
#include <limits.h>
#include <stdio.h>

static char dir[PATH_MAX];

// Another library's constructor may call a hook before this has run, so hooks call it too.
// The value is copied because the program may clear its environment.
__attribute__((constructor)) static void remember_dir(void) {
  const char *value = getenv("WAVEGRAFT_VGPU");
  if (value && strlen(value) < sizeof dir) strcpy(dir, value);
}

const char *driver_dir(void) {
  if (!dir[0]) remember_dir();
  return dir[0] ? dir : NULL;
}

static bool under(const char *path, const char *prefix) {
  size_t length = strlen(prefix);
  return !strncmp(path, prefix, length) && (!path[length] || path[length] == '/');
}

// The virtual GPUs have the last eight render nodes, which leaves a real card's to the program.
static bool is_device_path(const char *path) {
  static const char render[] = "/dev/dri/renderD";
  if (!path || strncmp(path, "/dev/", 5) || !driver_dir()) return false;
  if (!strcmp(path, "/dev/kfd")) return true;
  return !strncmp(path, render, sizeof render - 1) && atoi(path + sizeof render - 1) >= 248;
}

static bool is_driver_path(const char *path) {
  static const char *const trees[] = {"/sys/devices/virtual/kfd", "/sys/class/kfd", "/sys/module/amdgpu",
                                      "/proc/modules"};
  if (!path || path[0] != '/') return false;
  for (size_t i = 0; i < sizeof trees / sizeof *trees; i++)
    if (under(path, trees[i])) return driver_dir() && strlen(path) < PATH_MAX;
  return is_device_path(path);
}

static const char *join(char *out, const char *path) {
  strcpy(stpcpy(stpcpy(out, dir), "/root"), path);
  return out;
}

#define MOVED(path) (is_driver_path(path) ? join(alloca(strlen(dir) + sizeof "/root" + strlen(path)), path) : path)

// Reading a mode that the caller left out is harmless: it is passed on and ignored.
#define MODE_AFTER(last)                \
  ({                                    \
    va_list rest;                       \
    va_start(rest, last);               \
    mode_t given = va_arg(rest, mode_t); \
    va_end(rest);                       \
    given;                              \
  })

#define OPEN(name, ...)                                \
  if (is_device_path(path)) return open_device(flags); \
  path = MOVED(path);                                  \
  return NEXT(name)(__VA_ARGS__)

HOOK(int, open, const char *path, int flags, ...) { OPEN(open, path, flags, MODE_AFTER(flags)); }
HOOK(int, open64, const char *path, int flags, ...) { OPEN(open64, path, flags, MODE_AFTER(flags)); }
HOOK(int, openat, int at, const char *path, int flags, ...) { OPEN(openat, at, path, flags, MODE_AFTER(flags)); }
HOOK(int, openat64, int at, const char *path, int flags, ...) { OPEN(openat64, at, path, flags, MODE_AFTER(flags)); }
HOOK(int, __open_2, const char *path, int flags) { OPEN(__open_2, path, flags); }
HOOK(int, __open64_2, const char *path, int flags) { OPEN(__open64_2, path, flags); }
HOOK(int, __openat_2, int at, const char *path, int flags) { OPEN(__openat_2, at, path, flags); }
HOOK(int, __openat64_2, int at, const char *path, int flags) { OPEN(__openat64_2, at, path, flags); }

static FILE *open_device_stream(const char *mode) {
  int fd = open_device(strchr(mode, 'e') ? O_CLOEXEC : 0);
  return fd < 0 ? NULL : fdopen(fd, mode);
}

#define PASS(name, ...) \
  path = MOVED(path);   \
  return NEXT(name)(__VA_ARGS__)

HOOK(FILE *, fopen, const char *path, const char *mode) {
  if (is_device_path(path)) return open_device_stream(mode);
  PASS(fopen, path, mode);
}

HOOK(FILE *, fopen64, const char *path, const char *mode) {
  if (is_device_path(path)) return open_device_stream(mode);
  PASS(fopen64, path, mode);
}

HOOK(void *, opendir, const char *path) { PASS(opendir, path); }
HOOK(int, scandir, const char *path, void *list, void *keep, void *order) { PASS(scandir, path, list, keep, order); }
HOOK(int, scandir64, const char *path, void *list, void *keep, void *order) { PASS(scandir64, path, list, keep, order); }
HOOK(int, access, const char *path, int mode) { PASS(access, path, mode); }
HOOK(int, eaccess, const char *path, int mode) { PASS(eaccess, path, mode); }
HOOK(int, euidaccess, const char *path, int mode) { PASS(euidaccess, path, mode); }
HOOK(int, faccessat, int at, const char *path, int mode, int flags) { PASS(faccessat, at, path, mode, flags); }
HOOK(ssize_t, readlink, const char *path, char *out, size_t size) { PASS(readlink, path, out, size); }
HOOK(ssize_t, getxattr, const char *path, char *name, void *out, size_t size) { PASS(getxattr, path, name, out, size); }
HOOK(ssize_t, lgetxattr, const char *path, char *name, void *out, size_t size) { PASS(lgetxattr, path, name, out, size); }
HOOK(int, stat, const char *path, void *out) { PASS(stat, path, out); }
HOOK(int, stat64, const char *path, void *out) { PASS(stat64, path, out); }
HOOK(int, lstat, const char *path, void *out) { PASS(lstat, path, out); }
HOOK(int, lstat64, const char *path, void *out) { PASS(lstat64, path, out); }
HOOK(int, fstatat, int at, const char *path, void *out, int flags) { PASS(fstatat, at, path, out, flags); }
HOOK(int, fstatat64, int at, const char *path, void *out, int flags) { PASS(fstatat64, at, path, out, flags); }
HOOK(int, statx, int at, const char *path, int flags, unsigned mask, void *out) { PASS(statx, at, path, flags, mask, out); }

// Programs built for glibc before 2.33, such as conda's Python, call these for stat. Newer
// libraries hide them from dlsym; on 64-bit machines they are the plain system call.
static int old_stat(int version, int at, const char *path, void *out, int flags) {
  (void)version;
  path = MOVED(path);
  return syscall(SYS_newfstatat, at, path, out, flags);
}

EXPORT(int, __xstat, int v, const char *path, void *out) { return old_stat(v, AT_FDCWD, path, out, 0); }
EXPORT(int, __xstat64, int v, const char *path, void *out) { return old_stat(v, AT_FDCWD, path, out, 0); }
EXPORT(int, __lxstat, int v, const char *path, void *out) { return old_stat(v, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW); }
EXPORT(int, __lxstat64, int v, const char *path, void *out) { return old_stat(v, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW); }
EXPORT(int, __fxstatat, int v, int at, const char *path, void *out, int flags) { return old_stat(v, at, path, out, flags); }
EXPORT(int, __fxstatat64, int v, int at, const char *path, void *out, int flags) { return old_stat(v, at, path, out, flags); }
