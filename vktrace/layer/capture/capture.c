/* Each stream is a file, written through a moving shared mapping, so records outlive a crash. */
#include "capture/capture.h"

#include <stdio.h>

#define MIN_WINDOW_BYTES (16u << 10)
#define MAX_WINDOW_BYTES (1u << 20)
/* From this size on, a write costs less than the page faults of a copy. */
#define BULK_BYTES (16u << 10)

static const struct {
    const char *name;
    size_t record_bytes;
} FILES[] = STREAM_FILES;

typedef struct {
    char *window;
    uint64_t window_start, window_end, length;
    uint64_t file_bytes, wanted_bytes; /* the file may have been grown past the window */
    uint64_t noted_length;             /* at the last capture_fault_ahead */
} Stream;

static ControlRecord switched_off;
ControlRecord *control = &switched_off;
Lock capture_lock;

static bool opened;
static char folder[PATH_BYTES];
static ProcessRecord *process;
static Stream streams[STREAM_COUNT];
static uint32_t last_object_id;
static char *faulting_window; /* capture_fault_ahead is using it without the lock */

/* Remembers recent blobs, so that a label or shader that recurs is written once. */
static struct {
    uint64_t hash, offset;
} recent_blobs[4096];

static void note_exit(int status) {
    ProcessRecord *own = LOAD(process);
    if (!own || own->pid != process_id()) return;
    own->exit_code = status;
    STORE(own->exited, true);
}

static void start_process(const char *root) {
    snprintf(folder, sizeof folder, "%s/vulkan-%u-XXXXXX", root, process_id());
    File file = {.folder = folder, .name = "process"};
    ProcessRecord *fresh = NULL;
    if (!folder_create(folder) || file_grow(file, 0, sizeof *fresh) ||
        file_map(file, 0, sizeof *fresh, (void **)&fresh)) {
        ADD(control->lost_processes, 1);
        return;
    }
    *fresh =
        (ProcessRecord){.version = CAPTURE_VERSION, .pid = process_id(), .started_ns = now_ns()};
    snprintf(fresh->name, sizeof fresh->name, "%s", process_name());
    fresh->forked = process_is_fork();
    STORE(fresh->magic, CAPTURE_MAGIC);
    STORE(process, fresh);
    process_watch_exit(note_exit);
    recorder_greet(folder, 0);
    capture_append(STREAM_BLOB, &(uint32_t){0}, sizeof(uint32_t)); /* offset 0 is the empty text */
    for (int i = 0; i < OPERATION_COUNT; i++) {
        OperationRecord operation = {.name_text = capture_text(OPERATIONS[i].name),
                                     .kind = OPERATIONS[i].kind};
        capture_append(STREAM_OPERATION, &operation, 1);
    }
}

void capture_open(void) {
    const char *root = process_variable("VKTRACE_CAPTURE");
    lock(&capture_lock);
    if (root && !opened) {
        opened = true;
        ControlRecord *shared = NULL;
        File file = {.folder = root, .name = "control"};
        int error = file_map(file, 0, sizeof *shared, (void **)&shared);
        if (error) recorder_greet("", error);
        if (shared && shared->magic == CAPTURE_MAGIC && shared->version == CAPTURE_VERSION) {
            STORE(control, shared);
            start_process(root);
        }
    }
    unlock(&capture_lock);
}

/* A forked child must not write to its parent's files. */
void capture_forget(void) {
    for (Stream *stream = streams; stream < streams + STREAM_COUNT; stream++) {
        if (stream->window) file_unmap(stream->window, stream->window_end - stream->window_start);
        *stream = (Stream){0};
    }
    memset(recent_blobs, 0, sizeof recent_blobs);
    if (process) file_unmap(process, sizeof *process);
    process = NULL;
    faulting_window = NULL;
    opened = false;
}

void capture_stop(StopReason reason, int error_number) {
    ProcessRecord *own = LOAD(process);
    uint32_t running = STOP_REASON_NONE;
    if (own && __atomic_compare_exchange_n(&own->stop_reason, &running, reason, false,
                                           __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        own->stop_errno = error_number;
}

bool capture_running(void) {
    ProcessRecord *own = LOAD(process);
    return own && !LOAD(own->stop_reason);
}

bool window_open_at(int64_t time_ns) {
    ControlRecord *shared = LOAD(control);
    return LOAD(shared->open_tracers) ||
           (LOAD(shared->from_ns) <= time_ns && time_ns < LOAD(shared->until_ns));
}

/* Unlike a stop, a pause loses nothing that later records refer to, so tracing can resume. */
bool tracing_at(int64_t time_ns) {
    ControlRecord *shared = LOAD(control);
    uint64_t pause_bytes = LOAD(shared->pause_bytes);
    return window_open_at(time_ns) && !(pause_bytes && LOAD(shared->used_bytes) >= pause_bytes);
}

void capture_count_dropped(uint64_t commands) {
    ProcessRecord *own = LOAD(process);
    if (own) ADD(own->dropped_commands, commands);
}

void capture_count_devices(int change) {
    ProcessRecord *own = LOAD(process);
    if (own) ADD(own->open_devices, change);
}

uint32_t new_object_id(void) { return ADD(last_object_id, 1); }

static File file_of(StreamId id) {
    return (File){.folder = folder, .name = FILES[id].name, .borrow = vktrace_borrow_file};
}

/* Adds one step to a file of `from_bytes`. Returns the step, or 0 after stopping the capture. */
static size_t grow_file(StreamId id, uint64_t from_bytes) {
    size_t bytes = GREATER(MIN_WINDOW_BYTES, page_bytes());
    while (bytes < MAX_WINDOW_BYTES && bytes < from_bytes / 4) bytes *= 2;
    if (ADD(control->used_bytes, bytes) > LOAD(control->max_bytes)) {
        ADD(control->used_bytes, -bytes);
        capture_stop(STOP_REASON_MAX_SIZE, 0);
        return 0;
    }
    int error = file_grow(file_of(id), from_bytes, bytes);
    if (error) capture_stop(STOP_REASON_DISK, error);
    return error ? 0 : bytes;
}

static bool move_window(StreamId id) {
    Stream *stream = &streams[id];
    if (stream->file_bytes == stream->length) stream->file_bytes += grow_file(id, stream->length);
    size_t bytes = stream->file_bytes - stream->length;
    if (!bytes) return false;
    void *window = NULL;
    int error = file_map(file_of(id), stream->length, bytes, &window);
    if (error) {
        capture_stop(STOP_REASON_DISK, error);
        return false;
    }
    if (stream->window && stream->window != faulting_window)
        file_unmap(stream->window, stream->window_end - stream->window_start);
    stream->window = window;
    stream->window_start = stream->length;
    stream->window_end = stream->file_bytes;
    return true;
}

bool capture_has_room(StreamId id, size_t count) {
    lock(&capture_lock);
    Stream *stream = &streams[id];
    uint64_t needed_bytes = stream->length + count * FILES[id].record_bytes;
    stream->wanted_bytes = GREATER(stream->wanted_bytes, needed_bytes);
    bool roomy = needed_bytes <= stream->file_bytes || !capture_running();
    unlock(&capture_lock);
    return roomy;
}

void capture_make_room(void) {
    lock(&capture_lock);
    for (StreamId id = 0; id < STREAM_COUNT; id++) {
        Stream *stream = &streams[id];
        while (stream->file_bytes < stream->wanted_bytes && capture_running()) {
            uint64_t from_bytes = stream->file_bytes;
            unlock(&capture_lock);
            size_t bytes = grow_file(id, from_bytes);
            lock(&capture_lock);
            /* Another thread may have taken the same step meanwhile. */
            if (stream->file_bytes == from_bytes) stream->file_bytes += bytes;
            else ADD(control->used_bytes, -bytes);
        }
    }
    unlock(&capture_lock);
}

/* A page fault costs the program's thread more than all else in a submit call. So the layer's own
   takes those of each stream's next records, for twice as many as came since it last did. */
void capture_fault_ahead(void) {
    lock(&capture_lock);
    for (Stream *stream = streams; stream < streams + STREAM_COUNT && !faulting_window; stream++) {
        Stream was = *stream;
        stream->noted_length = was.length;
        size_t bytes = LESSER(2 * (was.length - was.noted_length), was.window_end - was.length);
        if (bytes < page_bytes()) continue;
        faulting_window = was.window;
        unlock(&capture_lock);
        file_fault_in(was.window + (was.length - was.window_start), bytes);
        lock(&capture_lock);
        faulting_window = NULL;
        if (stream->window != was.window) file_unmap(was.window, was.window_end - was.window_start);
    }
    unlock(&capture_lock);
}

uint64_t capture_count(StreamId id) {
    ASSERT_HELD(&capture_lock);
    return streams[id].length / FILES[id].record_bytes;
}

static void store(StreamId id, const char *data, size_t bytes) {
    const Stream *stream = &streams[id];
    bool written =
        bytes >= BULK_BYTES &&
        file_write((File){.folder = folder, .name = FILES[id].name}, stream->length, data, bytes);
    if (!written) memcpy(stream->window + (stream->length - stream->window_start), data, bytes);
}

/* After a stop, records still go into the room that is left, to finish work already begun. */
bool capture_append(StreamId id, const void *records, size_t count) {
    ASSERT_HELD(&capture_lock);
    Stream *stream = &streams[id];
    size_t bytes = count * FILES[id].record_bytes;
    if (!capture_running() && (!process || bytes > stream->file_bytes - stream->length))
        return false;
    for (size_t done = 0; done < bytes;) {
        if (stream->length == stream->window_end && !move_window(id)) return false;
        size_t piece = LESSER(bytes - done, stream->window_end - stream->length);
        store(id, (const char *)records + done, piece);
        stream->length += piece;
        done += piece;
    }
    STORE(process->stream_bytes[id], stream->length);
    return true;
}

uint64_t capture_blob(const void *data, size_t bytes) {
    ASSERT_HELD(&capture_lock);
    if (!bytes) return 0;
    uint64_t hash = hash_bytes(0, data, bytes), offset = capture_count(STREAM_BLOB);
    size_t place = hash % LENGTH(recent_blobs);
    if (recent_blobs[place].hash == hash) return recent_blobs[place].offset;
    if (!capture_append(STREAM_BLOB, &(uint32_t){bytes}, sizeof(uint32_t)) ||
        !capture_append(STREAM_BLOB, data, bytes))
        return 0;
    recent_blobs[place].hash = hash;
    return recent_blobs[place].offset = offset;
}

uint64_t capture_text(const char *text) { return text ? capture_blob(text, strlen(text)) : 0; }
