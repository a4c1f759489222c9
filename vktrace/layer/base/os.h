/* All that the layer asks of the operating system. No other file includes a system's header. */
#pragma once
#include <pthread.h>

#include "base/base.h"

#define PATH_BYTES 4096
#define NAME_BYTES 16

int64_t now_ns(void); /* on the clock of HOST_TIME_DOMAIN */
#define HOST_TIME_DOMAIN VK_TIME_DOMAIN_CLOCK_MONOTONIC_KHR

/* A Lock of all zeros is free. With CHECK_LOCKS, as in the sanitizer builds, it knows its holder,
   and the assertions abort.

   Locks, outermost first: devices_lock, Queue.submit_lock, Device.lock, Store.lock, handles_lock,
   capture_lock. None is held while the program waits. */
typedef struct {
    pthread_mutex_t mutex;
    const void *holder;
} Lock;
void lock(Lock *which);
bool lock_before(Lock *which, int64_t deadline_ns);
void unlock(Lock *which);
void check_lock(const Lock *which, bool held, const char *function);
#define ASSERT_HELD(which) check_lock(which, true, __func__)
#define ASSERT_NOT_HELD(which) check_lock(which, false, __func__)

typedef pthread_cond_t Alarm;
void alarm_init(Alarm *alarm);
void alarm_wait(Alarm *alarm, Lock *held, int64_t timeout_ns); /* lets go of the lock meanwhile */
void alarm_ring(Alarm *alarm);

typedef pthread_t Thread;
bool thread_start(Thread *thread, void *(*run)(void *), void *argument); /* it takes no signals */
void thread_join(Thread thread);
uint32_t thread_identify(char name[NAME_BYTES + 1]); /* the calling thread's id */

uint32_t process_id(void);
uint32_t process_user(void);
bool process_is_fork(void);   /* it has not run exec since its parent made it */
uint32_t process_cores(void); /* that it may run on; 0 if not known */
const char *process_name(void);
const char *process_variable(const char *name); /* NULL if unset, or if the process is elevated */
bool process_has_library(const char *name);
void process_watch_exit(void (*watcher)(int status));
void process_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* No descriptor stays open, since programs may close those that they do not know. */
typedef struct {
    const char *folder, *name;
    /* May be NULL. Gives a descriptor or -1, once the process can no longer open the file. */
    int (*borrow)(const char *folder, const char *name);
    bool locks; /* a mapping of it holds a shared lock, by which others know that it is in use */
} File;
size_t page_bytes(void);
uint64_t file_limit_bytes(void);
bool folder_create(char *pattern); /* replaces its last six letters */
/* Reserves disk blocks for part of a file. These two return 0 or an error's number. */
int file_grow(File file, uint64_t start, size_t bytes);
int file_map(File file, uint64_t start, size_t bytes, void **mapped);
void file_unmap(void *mapped, size_t bytes);
/* Takes the page faults of writing to mapped bytes, and changes none of them. */
void file_fault_in(void *mapped, size_t bytes);
bool file_is_unlocked(File file); /* false if that cannot be told */
bool file_write(File file, uint64_t start, const void *data, size_t bytes);

typedef struct {
    int socket;
    bool timed_out;
} Connection;
/* A path that starts with @ is an abstract name. */
bool connection_open(Connection *connection, const char *path, int patience_s);
bool connection_send(Connection *connection, const void *data, size_t bytes);
bool connection_receive(Connection *connection, void *data, size_t bytes);
int connection_receive_file(Connection *connection, uint32_t owner); /* -1 if none of theirs came */
void connection_close(Connection *connection);
