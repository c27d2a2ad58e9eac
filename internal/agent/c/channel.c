// The connection to wavegraft.
#define _GNU_SOURCE
#include "agent.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int channel = -1;
static struct message notes[64];
static size_t noted;

void channel_lock(void) { pthread_mutex_lock(&lock); }
void channel_unlock(void) { pthread_mutex_unlock(&lock); }

bool channel_try_lock(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec++;
  if (pthread_mutex_timedlock(&lock, &deadline)) return false;
  if (channel >= 0) return true;
  channel_unlock();
  return false;
}

static bool hang_up(void) {
  if (channel >= 0) close(channel);
  channel = -1;
  noted = 0;
  return false;
}

// A forked child must neither speak on its parent's connection nor keep it open.
static void after_fork(void) {
  pthread_mutex_init(&lock, NULL);
  hang_up();
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, after_fork); }

bool channel_open(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX}; // abstract: the name follows a zero byte
  size_t length = strnlen(name, sizeof address.sun_path - 1);
  memcpy(address.sun_path + 1, name, length);
  noted = 0;
  channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (connect(channel, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length))
    if (errno != EINTR) return hang_up();
  return true;
}

void channel_close(void) {
  channel_lock();
  hang_up();
  channel_unlock();
}

static void advance(struct iovec *parts, size_t bytes) {
  for (; bytes; parts++) {
    size_t taken = bytes < parts->iov_len ? bytes : parts->iov_len;
    parts->iov_base = (char *)parts->iov_base + taken;
    parts->iov_len -= taken;
    bytes -= taken;
  }
}

bool tell(struct message message, const void *payload) {
  if (channel < 0) return false;
  struct iovec parts[] = {{notes, noted * sizeof *notes}, {&message, sizeof message}, {(void *)payload, message.size}};
  noted = 0;
  while (parts[1].iov_len + parts[2].iov_len) {
    ssize_t sent = sendmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return hang_up();
    if (sent > 0) advance(parts, sent);
  }
  return true;
}

void note(struct message message) {
  if (noted < sizeof notes / sizeof *notes)
    notes[noted++] = message;
  else
    tell(message, NULL);
}

// receive also takes a file descriptor, if one comes along.
static bool receive(void *buffer, size_t size, int *fd) {
  struct iovec part = {buffer, size};
  while (part.iov_len) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t got = recvmsg(channel, &header, MSG_CMSG_CLOEXEC);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    if (CMSG_FIRSTHDR(&header)) memcpy(fd, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof *fd);
    advance(&part, got);
  }
  return true;
}

bool ask(struct message *message, const void *payload) {
  if (!tell(*message, payload)) return false;
  for (;;) {
    int fd = -1;
    if (!receive(message, sizeof *message, &fd)) return hang_up();
    if (message->kind == ORDER_DONE) return true;
    char *body = calloc(1, message->size + 1); // a name is then a C string
    if (!body || !receive(body, message->size, &fd)) {
      free(body);
      return hang_up();
    }
    if (!obey(message, body, fd)) return hang_up();
  }
}

void report(struct message message, const void *payload) {
  channel_lock();
  ask(&message, payload);
  channel_unlock();
}
