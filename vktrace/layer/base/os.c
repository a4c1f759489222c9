/* os.h, on Linux. */
#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#ifndef CHECK_LOCKS
#define CHECK_LOCKS false
#endif

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static struct timespec deadline(clockid_t clock, int64_t after_ns) {
    struct timespec now;
    clock_gettime(clock, &now);
    int64_t total_ns = now.tv_nsec + after_ns;
    return (struct timespec){now.tv_sec + total_ns / SECOND_NS, total_ns % SECOND_NS};
}

static _Thread_local char this_thread; /* its address stands for the thread */

static void set_holder(Lock *which, const void *holder) {
    if (CHECK_LOCKS) __atomic_store_n(&which->holder, holder, __ATOMIC_RELAXED);
}

void check_lock(const Lock *which, bool held, const char *function) {
    if (!CHECK_LOCKS) return;
    if ((__atomic_load_n(&which->holder, __ATOMIC_RELAXED) == &this_thread) == held) return;
    fprintf(stderr, "vktrace: %s ran %s its lock\n", function, held ? "without" : "under");
    abort();
}

void lock(Lock *which) {
    ASSERT_NOT_HELD(which);
    pthread_mutex_lock(&which->mutex);
    set_holder(which, &this_thread);
}

bool lock_before(Lock *which, int64_t deadline_ns) {
    struct timespec until = deadline(CLOCK_REALTIME, GREATER(deadline_ns - now_ns(), 0));
    if (pthread_mutex_timedlock(&which->mutex, &until)) return false;
    set_holder(which, &this_thread);
    return true;
}

void unlock(Lock *which) {
    ASSERT_HELD(which);
    set_holder(which, NULL);
    pthread_mutex_unlock(&which->mutex);
}

void alarm_init(Alarm *alarm) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(alarm, &attributes);
}

void alarm_wait(Alarm *alarm, Lock *held, int64_t timeout_ns) {
    struct timespec until = deadline(CLOCK_MONOTONIC, timeout_ns);
    set_holder(held, NULL);
    pthread_cond_timedwait(alarm, &held->mutex, &until);
    set_holder(held, &this_thread);
}

void alarm_ring(Alarm *alarm) { pthread_cond_signal(alarm); }

/* The program's signals must reach only its own threads. */
bool thread_start(Thread *thread, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_setname_np(*thread, "vktrace");
    return started;
}

void thread_join(Thread thread) { pthread_join(thread, NULL); }

uint32_t thread_identify(char name[NAME_BYTES + 1]) {
    prctl(PR_GET_NAME, name);
    return syscall(SYS_gettid);
}

uint32_t process_id(void) { return getpid(); }

uint32_t process_user(void) { return geteuid(); }

bool process_is_fork(void) {
    const unsigned FORKED_WITHOUT_EXEC = 0x40;
    char text[256] = "";
    int descriptor = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    const char *after_name =
        read(descriptor, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(descriptor);
    unsigned flags = 0;
    if (after_name) sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return flags & FORKED_WITHOUT_EXEC;
}

static void (*exit_watcher)(int status);

#ifdef __GLIBC__
static void tell_status(int status, void *unused) { (void)unused, exit_watcher(status & 0xff); }
#define AT_EXIT() on_exit(tell_status, NULL)
#else /* other libraries do not give the status */
static void tell_exit(void) { exit_watcher(0); }
#define AT_EXIT() atexit(tell_exit)
#endif

void process_watch_exit(void (*watcher)(int status)) {
    if (exit_watcher) return; /* a fork inherits it */
    exit_watcher = watcher;
    AT_EXIT();
}

uint32_t process_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 0 : CPU_COUNT(&cores);
}

const char *process_name(void) { return program_invocation_short_name; }

const char *process_variable(const char *name) { return secure_getenv(name); }

static int has_file_name(struct dl_phdr_info *library, size_t bytes, void *name) {
    (void)bytes;
    const char *slash = strrchr(library->dlpi_name, '/');
    return !strncmp(slash ? slash + 1 : library->dlpi_name, name, strlen(name));
}

/* dlopen could find it only on the search path, unless it has a SONAME. */
bool process_has_library(const char *name) { return dl_iterate_phdr(has_file_name, (void *)name); }

void process_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

size_t page_bytes(void) { return getpagesize(); }

uint64_t file_limit_bytes(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

bool folder_create(char *pattern) { return mkdtemp(pattern); }

static int open_file(File file, int create) {
    char path[PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/%s", file.folder, file.name);
    int descriptor = open(path, O_RDWR | O_CLOEXEC | create, 0600), error = errno;
    bool shut_out = descriptor < 0 && (error == EACCES || error == EPERM || error == ENOENT);
    if (shut_out && file.borrow) descriptor = file.borrow(file.folder, file.name);
    errno = error;
    return descriptor;
}

/* Growing past the limit would raise SIGXFSZ, and writing to an unreserved block SIGBUS. */
int file_grow(File file, uint64_t start, size_t bytes) {
    if (start + bytes > file_limit_bytes()) return EFBIG;
    int program_errno = errno, descriptor = open_file(file, O_CREAT);
    int error = descriptor < 0 ? errno : EINTR;
    while (descriptor >= 0 && error == EINTR) error = posix_fallocate(descriptor, start, bytes);
    if (descriptor >= 0) close(descriptor);
    errno = program_errno;
    return error;
}

int file_map(File file, uint64_t start, size_t bytes, void **mapped) {
    int program_errno = errno, descriptor = open_file(file, 0);
    while (descriptor >= 0 && file.locks && flock(descriptor, LOCK_SH) && errno == EINTR) continue;
    void *address = MAP_FAILED;
    if (descriptor >= 0)
        address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, start);
    int error = address == MAP_FAILED ? errno : 0;
    if (!error) *mapped = address;
    if (descriptor >= 0) close(descriptor);
    errno = program_errno;
    return error;
}

void file_unmap(void *mapped, size_t bytes) { munmap(mapped, bytes); }

void file_fault_in(void *mapped, size_t bytes) {
    enum { POPULATE_WRITE = 23 }; /* from Linux 5.14; older ones refuse it, and fault later */
    size_t into_page = (uintptr_t)mapped % page_bytes();
    madvise((char *)mapped - into_page, into_page + bytes, POPULATE_WRITE);
}

bool file_is_unlocked(File file) {
    int program_errno = errno, descriptor = open_file(file, 0);
    bool unlocked = descriptor >= 0 && !flock(descriptor, LOCK_EX | LOCK_NB);
    if (unlocked) flock(descriptor, LOCK_UN); /* another thread may have forked meanwhile */
    if (descriptor >= 0) close(descriptor);
    errno = program_errno;
    return unlocked;
}

bool file_write(File file, uint64_t start, const void *data, size_t bytes) {
    int descriptor = open_file(file, 0);
    bool written = descriptor >= 0 && pwrite(descriptor, data, bytes, start) == (ssize_t)bytes;
    if (descriptor >= 0) close(descriptor);
    return written;
}

bool connection_open(Connection *connection, const char *path, int patience_s) {
    *connection = (Connection){.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (connection->socket < 0) return false;
    struct timeval patience = {.tv_sec = patience_s};
    setsockopt(connection->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path - 1));
    socklen_t bytes = offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path);
    if (*path == '@') *address.sun_path = 0;
    return *path && !connect(connection->socket, (struct sockaddr *)&address, bytes);
}

static bool transfer(Connection *connection, void *data, size_t bytes, bool sending) {
    for (char *at = data; bytes;) {
        ssize_t moved = sending ? send(connection->socket, at, bytes, MSG_NOSIGNAL)
                                : recv(connection->socket, at, bytes, 0);
        if (moved < 0 && errno == EINTR) continue;
        if (moved < 0 && errno == EAGAIN) connection->timed_out = true;
        if (moved <= 0) return false;
        at += moved;
        bytes -= moved;
    }
    return true;
}

bool connection_send(Connection *connection, const void *data, size_t bytes) {
    return transfer(connection, (void *)data, bytes, true);
}

bool connection_receive(Connection *connection, void *data, size_t bytes) {
    return transfer(connection, data, bytes, false);
}

int connection_receive_file(Connection *connection, uint32_t owner) {
    char byte;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = rights,
                             .msg_controllen = sizeof rights};
    ssize_t received;
    do received = recvmsg(connection->socket, &message, MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (received < 0 && errno == EAGAIN) connection->timed_out = true;
    const struct cmsghdr *header = received > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header || header->cmsg_type != SCM_RIGHTS) return -1;
    int descriptor;
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    struct stat status;
    if (!fstat(descriptor, &status) && status.st_uid == owner) return descriptor;
    close(descriptor);
    return -1;
}

void connection_close(Connection *connection) {
    if (connection->socket >= 0) close(connection->socket);
}
