// Forwards KFD ioctls to the driver. kfd/server.go describes the messages.
//
// An ioctl is no cancellation point and may be made from a signal handler or just after fork,
// so this file takes no locks and uses system calls directly.
#include "shim.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { CREATE_QUEUE = 0x02, DESTROY_QUEUE = 0x03, WAIT_EVENTS = 0x0c };
enum { FIRST_HIDDEN_FD = 768, POOL_SIZE = 32, WAVEGRAFT_FAILED = 125 };

// A connection to the driver: its descriptor, and above that the low half of the socket's inode
// number, which tells whether the program has closed or replaced it. 0 is none.
typedef uint64_t channel;

// Idle connections. A call has one to itself, because WAIT_EVENTS blocks.
static _Atomic channel pool[POOL_SIZE];
static _Atomic pid_t owner; // the process that opened the device, which a forked child did not
static _Atomic int queues;   // how many it has
static _Atomic uint64_t memory_device, memory_inode;
_Atomic uint32_t drm_family;

static void discard(int fd) {
  int saved = errno;
  if (fd >= 0) syscall(SYS_close, fd);
  errno = saved;
}

static int fd_of(channel c) { return (uint32_t)c; }

static channel channel_of(int fd) {
  struct stat file;
  return !fstat(fd, &file) && S_ISSOCK(file.st_mode) ? (uint64_t)file.st_ino << 32 | (uint32_t)fd : 0;
}

static void close_channel(channel c) {
  int saved = errno;
  if (c && channel_of(fd_of(c)) == c) discard(fd_of(c));
  errno = saved;
}

static channel take_channel(void) {
  for (int i = 0; i < POOL_SIZE; i++) {
    channel c = pool[i] ? atomic_exchange(&pool[i], 0) : 0;
    if (c && channel_of(fd_of(c)) == c) return c;
  }
  return 0;
}

static void return_channel(channel c) {
  for (int i = 0; i < POOL_SIZE; i++)
    if (atomic_compare_exchange_strong(&pool[i], &(channel){0}, c)) return;
  close_channel(c);
}

static void drop_channels(void) {
  for (channel c; (c = take_channel());) discard(fd_of(c));
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, drop_channels); }

static bool exchange(int fd, const struct msghdr *request, struct msghdr *reply) {
  if (TEMP_FAILURE_RETRY(syscall(SYS_sendmsg, fd, request, MSG_NOSIGNAL)) < 0) return false;
  long received = TEMP_FAILURE_RETRY(syscall(SYS_recvmsg, fd, reply, MSG_CMSG_CLOEXEC));
  if (!received) errno = ECONNRESET;
  return received > 0;
}

// The socket is reached through a descriptor of its folder, whose own path may be too long for an address.
static int dial(void) {
  int dir = syscall(SYS_openat, AT_FDCWD, driver_dir(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (dir < 0) return -1;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/thread-self/fd/%d/socket", dir);
  int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (fd >= 0 && TEMP_FAILURE_RETRY(syscall(SYS_connect, fd, &address, sizeof address))) {
    discard(fd);
    fd = -1;
  }
  discard(dir);
  // Programs count on the low numbers, above all after closing a standard stream.
  int high = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, FIRST_HIDDEN_FD);
  if (high < 0) return fd;
  discard(fd);
  return high;
}

// Hands the driver this process's memory, and returns the GPU's memory file. A descriptor works
// where the driver may not trace us, as under Yama, and goes dead on exec.
static int greet(int fd) {
  int memory = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
  if (memory < 0) return -1;
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
  } rights = {.space = {0}};
  rights.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&rights.header), &memory, sizeof memory);
  uint64_t word = (uintptr_t)&owner;
  struct iovec body = {&word, sizeof word};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  bool answered = exchange(fd, &message, &message);
  discard(memory);
  if (!answered) return -1;
  if (message.msg_controllen < CMSG_LEN(sizeof(int))) return errno = EMFILE, -1;
  drm_family = word;
  memcpy(&memory, CMSG_DATA(&rights.header), sizeof memory);
  return memory;
}

static channel new_channel(int *memory) {
  int fd = dial();
  channel c = fd < 0 ? 0 : channel_of(fd);
  if (c && (*memory = greet(fd)) >= 0) return c;
  close_channel(c);
  return 0;
}

int open_device(int flags) {
  if (owner != getpid()) drop_channels(), queues = 0;
  int memory;
  channel c = new_channel(&memory);
  if (!c) return -1;
  struct stat file;
  fstat(memory, &file);
  memory_device = file.st_dev;
  memory_inode = file.st_ino;
  owner = getpid();
  return_channel(c);
  if (!(flags & O_CLOEXEC)) fcntl(memory, F_SETFD, 0);
  return memory;
}

bool is_device(int fd) {
  struct stat file;
  return owner && !fstat(fd, &file) && file.st_ino == memory_inode && file.st_dev == memory_device;
}

static bool driver_gone(void) { return errno == ENOENT || errno == ECONNREFUSED || errno == EACCES; }

static _Noreturn void give_up(void) {
  static const char message[] = "wavegraft: the virtual GPU has gone, so this process cannot go on\n";
  static atomic_flag said = ATOMIC_FLAG_INIT;
  while (atomic_flag_test_and_set(&said)) pause(); // another thread is ending the process
  syscall(SYS_write, STDERR_FILENO, message, sizeof message - 1);
  _exit(WAVEGRAFT_FAILED);
}

// The runtime retries a failed wait for ever.
static int cannot_connect(unsigned request) {
  if (!driver_gone()) return -1;
  if (_IOC_NR(request) == WAIT_EVENTS) give_up();
  return errno = EIO, -1;
}

// Every thread of the program may be spinning on signals that only the GPU can set, making no
// call that could fail. This one sleeps on a connection of its own until the driver ends it.
static void *watch_driver(void *unused) {
  for (;; usleep(10000)) {
    int memory = -1;
    channel c = new_channel(&memory);
    discard(memory);
    if (!c && driver_gone()) break;
    if (c) syscall(SYS_recvfrom, fd_of(c), &(char){0}, 1, 0, NULL, NULL);
    close_channel(c);
  }
  if (queues > 0) give_up();
  return unused;
}

static void count_queue(void) {
  static _Atomic pid_t watched;
  if (atomic_exchange(&watched, getpid()) != getpid()) {
    sigset_t all, before; // the program's signals are not for this thread
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!pthread_create(&thread, NULL, watch_driver, NULL)) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
  }
  queues++;
}

static int call_driver(uint32_t request, void *argument) {
  if (owner != getpid()) return errno = EBADF, -1;
  int memory = -1;
  channel c = take_channel();
  if (!c && !(c = new_channel(&memory))) return cannot_connect(request);
  discard(memory);

  uint32_t word = request; // the error number comes back in its place
  struct iovec body[] = {{&word, sizeof word}, {argument, _IOC_SIZE(request)}};
  struct msghdr message = {.msg_iov = body, .msg_iovlen = 2};
  if (!exchange(fd_of(c), &message, &message)) {
    // The program may have taken the descriptor from under the runtime's waiting thread. A wait
    // can safely be made again, and a new connection then shows whether the driver is still there.
    close_channel(c);
    if (errno != EFAULT) errno = _IOC_NR(request) == WAIT_EVENTS ? EINTR : EIO;
    return -1;
  }
  return_channel(c);
  if (word) return errno = word, -1;
  if (_IOC_NR(request) == CREATE_QUEUE) count_queue();
  if (_IOC_NR(request) == DESTROY_QUEUE) queues--;
  return 0;
}

HOOK(int, ioctl, int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  return _IOC_TYPE(request) == 'K' && is_device(fd) ? call_driver(request, argument) : NEXT(ioctl)(fd, request, argument);
}
