/* Appends records to this process's files in the capture folder. */
#pragma once
#include "base/os.h"
#include "records.h"

#include "dispatch.h"

typedef struct {
    const char *name;
    OperationKind kind;
} OperationInfo;
extern const OperationInfo OPERATIONS[];

/* Never NULL: without a capture it points at settings that switch everything off. */
extern ControlRecord *control;

/* Held around capture_append and capture_blob, so that related records stay together. */
extern Lock capture_lock;

void capture_open(void);
void capture_forget(void);
void capture_fault_ahead(void);
void capture_stop(StopReason reason, int error_number);
bool capture_running(void);
bool window_open_at(int64_t time_ns);
bool tracing_at(int64_t time_ns);
void capture_count_dropped(uint64_t commands);
void capture_count_devices(int change);
/* Tells whoever deletes old records to spare those around a submit. The latest such counts. */
void capture_begin_stall(int64_t submit_ns);
void capture_end_stall(int64_t submit_ns);
uint32_t new_object_id(void);
void capture_destruction(uint32_t id); /* no later record will refer to that object */

/* For a thread that must not grow a file under a lock. Where there is no room for `count` more
   records, the next capture_make_room makes it, holding no lock while the file grows. */
bool capture_has_room(StreamId stream, size_t count);
void capture_make_room(void);

uint64_t capture_count(StreamId stream);
bool capture_append(StreamId stream, const void *records, size_t count);
uint64_t capture_blob(const void *data, size_t bytes);
uint64_t capture_text(const char *text);
/* For records of passing streams. */
uint64_t capture_passing_blob(const void *data, size_t bytes);
uint64_t capture_passing_text(const char *text);
/* Never 0. What a stream got in an earlier era may be deleted before what it gets now. */
uint64_t capture_era(void);

/* Writes one record. Its initialiser runs under the lock, so it may call capture_text. */
#define CAPTURE(stream, Record, ...) \
    do { \
        lock(&capture_lock); \
        if (capture_running()) capture_append(stream, &(Record){__VA_ARGS__}, 1); \
        unlock(&capture_lock); \
    } while (0)

/* recorder.c */
void recorder_greet(const char *folder,
                    int error); /* with why the capture cannot be opened, or 0 */
int vktrace_borrow_file(const char *folder, const char *name);

/* calls.c */
extern _Thread_local ThreadContextRecord thread_context;
uint32_t record_call(Operation operation, int64_t start_ns, VkResult result, uint64_t subject,
                     uint32_t count);
void record_poll(Operation operation, int64_t start_ns, int64_t end_ns);
uint32_t record_wait(Operation operation, int64_t start_ns, int64_t end_ns, VkResult result);
void add_recording_time(int64_t start_ns, int64_t end_ns, uint32_t commands);
void count_recorded_command(void);
void end_recording_time(void);
void calls_forget(void);
