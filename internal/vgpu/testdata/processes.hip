// What programs do with their processes, descriptors and signals while they use the GPU.
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

SCENARIO(work) { compute(getpid(), 2 << 20); }

template <class Body> static pid_t child(Body body) {
  pid_t pid = fork();
  if (!pid) body(), _exit(0);
  return pid;
}

static void join(pid_t pid) {
  int status;
  CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

static void become(const char *scenario) { CHECK(!execl("/proc/self/exe", "processes", scenario, nullptr)); }

SCENARIO(fork_first) {
  pid_t children[] = {child(work), child(work)};
  work();
  for (pid_t pid : children) join(pid);
}

SCENARIO(fork_later) {
  work();
  join(child([] {}));
  pid_t pid = child([] { become("work"); });
  work();
  join(pid);
}

extern "C" __global__ void spin(volatile int *state) {
  for (state[0] = 1; !state[1];) __builtin_amdgcn_s_sleep(1);
}

// Takes more than half of the GPU's memory, so only one process at a time can.
SCENARIO(hog) {
  size_t unused, total;
  void *memory;
  HIP(hipMemGetInfo(&unused, &total));
  HIP(hipMalloc(&memory, total / 4 * 3));
}

static void start_spinning() {
  volatile int *state;
  HIP(hipHostMalloc((void **)&state, 8));
  spin<<<1, 1>>>(state);
  while (!state[0]) (void)hipStreamQuery(nullptr), usleep(1000);
}

SCENARIO(exec_while_busy) {
  hog();
  start_spinning();
  become("hog");
}

SCENARIO(wait_for_ever) {
  start_spinning();
  puts("spinning");
  (void)hipDeviceSynchronize();
}

// The test still sees the end of the daemon, as the end of its output.
SCENARIO(daemonise) {
  CHECK(!daemon(0, 1));
  closefrom(3);
  work();
}

// Puts a pipe in the place of every socket, and checks that nothing writes to it or closes it.
SCENARIO(reuse_descriptors) {
  work();
  int ends[2];
  CHECK(!pipe2(ends, O_NONBLOCK));
  std::vector<int> replaced;
  for (int round = 0; round < 10; round++, usleep(30000))
    for (int fd = 100; fd < 1024; fd++)
      if (isfdtype(fd, S_IFSOCK) == 1) replaced.push_back(dup2(ends[1], fd));
  work();
  char byte;
  CHECK(!replaced.empty() && read(ends[0], &byte, 1) < 0);
  for (int fd : replaced) CHECK(isfdtype(fd, S_IFIFO) == 1);
}

SCENARIO(signals) {
  static volatile sig_atomic_t arrived;
  struct sigaction action = {}; // without SA_RESTART
  action.sa_handler = [](int) { arrived = 1; };
  HIP(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  work();
  sigaction(SIGALRM, &action, nullptr);
  itimerval often = {{0, 100}, {0, 100}}, never = {};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (int i = 0; i < 10; i++) work();
  setitimer(ITIMER_REAL, &never, nullptr);
  CHECK(arrived);
}

SCENARIO(share_memory) {
  int ends[2];
  hipIpcMemHandle_t handle;
  CHECK(!pipe(ends));
  pid_t pid = child([&] {
    int *data;
    CHECK(read(ends[0], &handle, sizeof handle) == sizeof handle);
    int version; // HIP 6 changed the value of hipIpcMemLazyEnablePeerAccess, and the headers may be older
    HIP(hipRuntimeGetVersion(&version));
    HIP(hipIpcOpenMemHandle((void **)&data, handle, version >= 60000000));
    add<<<1, 64>>>(data, 2);
    HIP(hipDeviceSynchronize());
  });
  int *data = on_device(std::vector<int>(64, 1));
  HIP(hipIpcGetMemHandle(&handle, data));
  CHECK(write(ends[1], &handle, sizeof handle) == sizeof handle);
  join(pid);
  CHECK(from_device(data, 64) == std::vector<int>(64, 3));
}
