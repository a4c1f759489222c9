/* Each stream is a file, written through a moving shared mapping, so records outlive a crash.
   Where old records are to be deleted, most streams have a file for each step that they grow by. */
#include "capture/capture.h"

#include <stdio.h>

#define MIN_WINDOW_BYTES (16u << 10)
#define MAX_WINDOW_BYTES (1u << 20)
/* From this size on, a write costs less than the page faults of a copy. */
#define BULK_BYTES (16u << 10)
/* Records keep 32 bits of an index. Where a capture can run for ever, those begin this far short of
   coming round, so that every run shows that it is harmless. */
#define RECORDS_BEFORE_WRAP 1000
#define ORPHAN_GROWTH_BYTES (16u << 20)

static const struct {
    const char *name;
    size_t record_bytes;
    bool splits;
} FILES[] = STREAM_FILES;

typedef struct {
    char *window;
    uint64_t window_start, window_end, length;
    uint64_t file_bytes, wanted_bytes; /* the file may have been grown past the window */
    uint64_t noted_length;             /* at the last capture_fault_ahead */
    uint64_t origin;                   /* its length while it was empty */
    bool split;
    uint64_t split_at; /* where its first file ends */
} Stream;

static ControlRecord switched_off;
ControlRecord *control = &switched_off;
Lock capture_lock;

static bool opened;
static char root_folder[PATH_BYTES], folder[PATH_BYTES];
static ProcessRecord *process;
static Stream streams[STREAM_COUNT];
static uint32_t last_object_id;
static char *faulting_window; /* capture_fault_ahead is using it without the lock */

/* Remembers recent blobs, so that a label or shader that recurs is written once. */
typedef struct {
    uint64_t hash, offset, era;
} Recent;
#define RECENT_COUNT 4096
static Recent recent_blobs[RECENT_COUNT], recent_texts[RECENT_COUNT];

static void note_exit(int status) {
    ProcessRecord *own = LOAD(process);
    if (!own || own->pid != process_id()) return;
    own->exit_code = status;
    STORE(own->exited, true);
}

static void begin_near_wrap(StreamId id) {
    uint64_t origin = ((1ull << 32) - RECORDS_BEFORE_WRAP) * FILES[id].record_bytes;
    streams[id] = (Stream){.window_start = origin,
                           .window_end = origin,
                           .length = origin,
                           .file_bytes = origin,
                           .origin = origin};
}

static void start_process(const char *root) {
    snprintf(root_folder, sizeof root_folder, "%s", root);
    snprintf(folder, sizeof folder, "%s/vulkan-%u-XXXXXX", root, process_id());
    File file = {.folder = folder, .name = "process", .locks = true};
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
    if (LOAD(control->segment_bytes)) {
        begin_near_wrap(STREAM_SUBMISSION);
        begin_near_wrap(STREAM_CALL);
    }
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
    memset(recent_texts, 0, sizeof recent_texts);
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

void capture_begin_stall(int64_t submit_ns) {
    ProcessRecord *own = LOAD(process);
    if (own && LOAD(own->stalled_ns) < submit_ns) STORE(own->stalled_ns, submit_ns);
}

void capture_end_stall(int64_t submit_ns) {
    ProcessRecord *own = LOAD(process);
    if (own && LOAD(own->stalled_ns) == submit_ns) STORE(own->stalled_ns, 0);
}

uint32_t new_object_id(void) { return ADD(last_object_id, 1); }

void capture_destruction(uint32_t id) {
    CAPTURE(STREAM_DESTRUCTION, DestructionRecord, .object = id);
}

/* Once `record --last` is killed nothing deletes old records. The window that it held stays, and
   the capture may grow only a little more. Python's writer calls this too. */
EXPORT void vktrace_limit_if_orphaned(ControlRecord *shared, const char *root) {
    if (!LOAD(shared->last_ns) || LOAD(shared->orphaned)) return;
    if (!file_is_unlocked((File){.folder = root, .name = "recorder"})) return;
    uint64_t pause_bytes = LOAD(shared->used_bytes) + ORPHAN_GROWTH_BYTES;
    uint64_t max_bytes = pause_bytes + ORPHAN_GROWTH_BYTES / 4; /* for work in flight */
    STORE(shared->orphaned, true);
    if (pause_bytes < LOAD(shared->pause_bytes)) STORE(shared->pause_bytes, pause_bytes);
    if (max_bytes < LOAD(shared->max_bytes)) STORE(shared->max_bytes, max_bytes);
}

/* A stretch of a stream, in one file. */
typedef struct {
    char file_name[sizeof((RecorderRequestRecord *)0)->file];
    uint64_t file_offset;
    size_t step_bytes; /* by which the stream grows from there */
} Step;

static Step step_at(StreamId id, uint64_t offset) {
    const Stream *stream = &streams[id];
    bool own_file = stream->split && offset >= stream->split_at;
    Step step = {.file_offset = own_file ? 0 : offset,
                 .step_bytes = GREATER(MIN_WINDOW_BYTES, page_bytes())};
    uint64_t most_bytes = LESSER(MAX_WINDOW_BYTES, (offset - stream->origin) / 4);
    if (own_file) most_bytes = LESSER(most_bytes, LOAD(control->segment_bytes));
    while (step.step_bytes < most_bytes) step.step_bytes *= 2;
    snprintf(step.file_name, sizeof step.file_name, own_file && offset ? "%s-%llu" : "%s",
             FILES[id].name, (unsigned long long)offset);
    return step;
}

static Step next_step(StreamId id) {
    ASSERT_HELD(&capture_lock);
    Stream *stream = &streams[id];
    if (!stream->split && FILES[id].splits && LOAD(control->segment_bytes)) {
        stream->split = true;
        stream->split_at = stream->file_bytes;
    }
    return step_at(id, stream->file_bytes);
}

static File file_of(const Step *step) {
    return (File){.folder = folder, .name = step->file_name, .borrow = vktrace_borrow_file};
}

/* Returns the bytes added, or 0 after stopping the capture. */
static size_t grow_file(Step step) {
    size_t bytes = step.step_bytes;
    vktrace_limit_if_orphaned(control, root_folder);
    if (ADD(control->used_bytes, bytes) > LOAD(control->max_bytes)) {
        ADD(control->used_bytes, -bytes);
        capture_stop(STOP_REASON_MAX_SIZE, 0);
        return 0;
    }
    int error = file_grow(file_of(&step), step.file_offset, bytes);
    if (error) capture_stop(STOP_REASON_DISK, error);
    return error ? 0 : bytes;
}

static bool move_window(StreamId id) {
    Stream *stream = &streams[id];
    if (stream->file_bytes == stream->length) stream->file_bytes += grow_file(next_step(id));
    if (stream->file_bytes == stream->length) return false;
    Step step = step_at(id, stream->length);
    void *window = NULL;
    int error = file_map(file_of(&step), step.file_offset, step.step_bytes, &window);
    if (error) {
        capture_stop(STOP_REASON_DISK, error);
        return false;
    }
    if (stream->window && stream->window != faulting_window) /* which its user then unmaps */
        file_unmap(stream->window, stream->window_end - stream->window_start);
    stream->window = window;
    stream->window_start = stream->length;
    stream->window_end = stream->length + step.step_bytes;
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
            Step step = next_step(id);
            bool was_split = stream->split;
            unlock(&capture_lock);
            size_t bytes = grow_file(step);
            lock(&capture_lock);
            /* Another thread may have taken the same step meanwhile. */
            if (stream->file_bytes == from_bytes && stream->split == was_split)
                stream->file_bytes += bytes;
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
    size_t offset = stream->length - stream->window_start;
    if (bytes >= BULK_BYTES) {
        Step step = step_at(id, stream->window_start);
        File file = {.folder = folder, .name = step.file_name};
        if (file_write(file, step.file_offset + offset, data, bytes)) return;
    }
    memcpy(stream->window + offset, data, bytes);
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

/* Gives `base` plus the place of the bytes, or 0. A copy of this era may stand for them. */
static uint64_t append_once(StreamId id, Recent *recents, uint64_t base, const void *data,
                            size_t bytes) {
    ASSERT_HELD(&capture_lock);
    if (!bytes) return 0;
    uint64_t hash = hash_bytes(0, data, bytes), offset = capture_count(id), era = capture_era();
    Recent *recent = &recents[hash % RECENT_COUNT];
    if (recent->hash == hash && recent->era == era) return base + recent->offset;
    if (!capture_append(id, &(uint32_t){bytes}, sizeof(uint32_t)) ||
        !capture_append(id, data, bytes))
        return 0;
    *recent = (Recent){hash, offset, era};
    return base + offset;
}

uint64_t capture_blob(const void *data, size_t bytes) {
    return append_once(STREAM_BLOB, recent_blobs, 0, data, bytes);
}

uint64_t capture_passing_blob(const void *data, size_t bytes) {
    return append_once(STREAM_TEXT, recent_texts, PASSING_TEXT, data, bytes);
}

uint64_t capture_passing_text(const char *text) {
    return text ? capture_passing_blob(text, strlen(text)) : 0;
}

uint64_t capture_era(void) {
    return 1 + (LOAD(control->segment_bytes) ? LOAD(control->window_serial) : 0);
}

uint64_t capture_text(const char *text) { return text ? capture_blob(text, strlen(text)) : 0; }
