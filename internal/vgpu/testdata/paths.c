// Reaches the driver's files through each call that the C library offers. The test builds it
// with and without large-file support and fortification, which rename them.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: failed: %s\n", __LINE__, #condition), exit(1)

static int major_version(int fd) {
  uint32_t version[2];
  return ioctl(fd, _IOR('K', 1, version), version) ? -errno : (int)version[0];
}

int main(void) {
  volatile int flags = O_RDONLY; // not a constant, so that the fortified calls are used
  const char *file = "/sys/class/kfd/kfd/topology/nodes/1/gpu_id";
  struct stat status;
  struct dirent **nodes;
  CHECK(open(file, flags) >= 0 && open(file, O_RDONLY) >= 0 && fopen(file, "r"));
  CHECK(openat(AT_FDCWD, file, flags) >= 0 && openat(AT_FDCWD, file, O_RDONLY) >= 0);
  CHECK(!stat(file, &status) && !lstat(file, &status) && !fstatat(AT_FDCWD, file, &status, 0));
  CHECK(!access("/dev/kfd", R_OK | W_OK) && !stat("/dev/kfd", &status) && S_ISCHR(status.st_mode));
  CHECK(scandir("/sys/devices/virtual/kfd/kfd/topology/nodes/", &nodes, NULL, NULL) == 4);
  CHECK(open("/sys/class/kfdx", flags) < 0 && errno == ENOENT);

  int device = openat(AT_FDCWD, "/dev/kfd", flags);
  CHECK(major_version(device) == 1 && major_version(dup(device)) == 1 && major_version(open("/dev/kfd", O_RDWR)) == 1);
  CHECK(ioctl(device, _IOWR('K', 0x7f, int), &(int){0}) < 0 && errno == EINVAL);
  CHECK(ioctl(device, _IOWR('K', 0x16, char[40]), NULL) < 0 && errno == EFAULT);

  int child;
  if (!fork()) _exit(major_version(device) != -EBADF || major_version(open("/dev/kfd", O_RDWR)) != 1);
  CHECK(wait(&child) > 0 && child == 0 && major_version(device) == 1);

  CHECK(dup2(open("/dev/null", O_RDONLY), device) == device && major_version(device) == -ENOTTY);
}
