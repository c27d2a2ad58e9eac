// The few calls of libdrm and libdrm_amdgpu that the runtimes make about a compute device.
// Calls about any other device, such as the card that draws the program's window, are passed on.
#include "shim.h"

enum { FIRST_RENDER_NODE = 248, GPU_INFO_SIZE = 416, FAMILY_WORD = 3, COUNTER_KHZ_WORD = 18 };

// libdrm may have been loaded with RTLD_LOCAL, out of RTLD_NEXT's sight.
static void *find(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_LAZY);
  return handle ? dlsym(handle, name) : NULL;
}

#define REAL(library, name, missing, ...)                       \
  ({                                                            \
    __typeof__(&hook_##name) real = find(library, #name);       \
    real ? real(__VA_ARGS__) : missing;                         \
  })
#define DRM(name, ...) REAL("libdrm.so.2", name, -ENOSYS, __VA_ARGS__)
#define AMDGPU(name, ...) REAL("libdrm_amdgpu.so.1", name, -ENOSYS, __VA_ARGS__)

// The virtual GPUs are alike, so they share one handle, which no real device can have.
static bool is_ours(void *device) { return device == (void *)1; }

EXPORT(int, drmOpenRender, int minor) {
  return minor >= FIRST_RENDER_NODE && driver_dir() ? open_device(O_CLOEXEC) : DRM(drmOpenRender, minor);
}

EXPORT(int, drmClose, int fd) { return is_device(fd) ? close(fd) : DRM(drmClose, fd); }

EXPORT(int, amdgpu_device_initialize, int fd, uint32_t *major, uint32_t *minor, void **device) {
  if (!is_device(fd)) return AMDGPU(amdgpu_device_initialize, fd, major, minor, device);
  *major = 3;
  *minor = 49;
  *device = (void *)1;
  return 0;
}

EXPORT(int, amdgpu_device_initialize2, int fd, bool reuse, uint32_t *major, uint32_t *minor, void **device) {
  if (!is_device(fd)) return AMDGPU(amdgpu_device_initialize2, fd, reuse, major, minor, device);
  return hook_amdgpu_device_initialize(fd, major, minor, device);
}

EXPORT(int, amdgpu_device_deinitialize, void *device) {
  return is_ours(device) ? 0 : AMDGPU(amdgpu_device_deinitialize, device);
}

// The thunk closes its own descriptor after this call, so the answer must be another one.
EXPORT(int, amdgpu_device_get_fd, void *device) {
  return is_ours(device) ? open_device(O_CLOEXEC) : AMDGPU(amdgpu_device_get_fd, device);
}

EXPORT(const char *, amdgpu_get_marketing_name, void *device) {
  if (is_ours(device)) return "wavegraft virtual GPU";
  return REAL("libdrm_amdgpu.so.1", amdgpu_get_marketing_name, NULL, device);
}

EXPORT(int, amdgpu_query_gpu_info, void *device, uint32_t *info) {
  if (!is_ours(device)) return AMDGPU(amdgpu_query_gpu_info, device, info);
  memset(info, 0, GPU_INFO_SIZE);
  info[FAMILY_WORD] = drm_family;
  info[COUNTER_KHZ_WORD] = 100000;
  return 0;
}

// The real library would take our handle for a pointer, so the other calls that get one must fail here.

EXPORT(int, amdgpu_query_info, void *device, unsigned what, unsigned size, void *out) {
  return is_ours(device) ? -EINVAL : AMDGPU(amdgpu_query_info, device, what, size, out);
}

EXPORT(int, amdgpu_bo_import, void *device, int type, uint32_t handle, void *out) {
  return is_ours(device) ? -EINVAL : AMDGPU(amdgpu_bo_import, device, type, handle, out);
}
