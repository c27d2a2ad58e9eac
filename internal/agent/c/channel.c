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
static _Thread_local bool holding;

// Notes have a lock of their own, which is never held across a call that can block.
enum { NOTES_PER_MESSAGE = 64 };
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct message *notes;
static size_t noted;

// take_notes returns memory for the caller to free.
static struct iovec take_notes(void) {
  pthread_mutex_lock(&notes_lock);
  struct iovec taken = {notes, noted * sizeof *notes};
  notes = NULL, noted = 0;
  pthread_mutex_unlock(&notes_lock);
  return taken;
}

void channel_lock(void) { pthread_mutex_lock(&lock), holding = true; }
void channel_unlock(void) { holding = false, pthread_mutex_unlock(&lock); }
bool channel_held(void) { return holding; }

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
  return false;
}

// A forked child must neither speak on its parent's connection nor keep it open.
static void after_fork(void) {
  pthread_mutex_init(&lock, NULL);
  pthread_mutex_init(&notes_lock, NULL);
  notes = NULL, noted = 0;
  hang_up();
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, after_fork); }

bool channel_open(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX}; // abstract: the name follows a zero byte
  size_t length = strnlen(name, sizeof address.sun_path - 1);
  memcpy(address.sun_path + 1, name, length);
  free(take_notes().iov_base);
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

static bool send_all(struct iovec parts[static 2]) {
  while (channel >= 0 && parts[0].iov_len + parts[1].iov_len) {
    ssize_t sent = sendmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return hang_up();
    if (sent > 0) advance(parts, sent);
  }
  return channel >= 0;
}

static void send_notes(void) {
  struct iovec taken = take_notes();
  send_all((struct iovec[]){taken, {0}});
  free(taken.iov_base);
}

bool tell(struct message message, const void *payload) {
  if (message.kind != RESULT) send_notes();
  return send_all((struct iovec[]){{&message, sizeof message}, {(void *)payload, message.size}});
}

void note(struct message message) {
  pthread_mutex_lock(&notes_lock);
  struct message *room = noted % NOTES_PER_MESSAGE ? notes : realloc(notes, (noted + NOTES_PER_MESSAGE) * sizeof *notes);
  if (room) (notes = room)[noted++] = message;
  bool many = noted >= NOTES_PER_MESSAGE;
  pthread_mutex_unlock(&notes_lock);
  if (many && !pthread_mutex_trylock(&lock)) {
    send_notes();
    pthread_mutex_unlock(&lock);
  }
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
