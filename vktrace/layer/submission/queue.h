/* A queue and the submissions in flight on it. Only this folder sees them. */
#pragma once
#include "recording/recording.h"
#include "submission/submission.h"

typedef struct Queue Queue;

/* A submission whose queries or couriers the device may still be using. */
typedef struct Pending {
    struct Pending *next;
    uint64_t serial;
    uint32_t record; /* its index in the capture; NO_INDEX if it is not traced */
    int64_t submit_ns;
    uint64_t progress_hash, progress_value; /* of the values at the last look, and their place */
    Outcome outcome;
    bool on_device; /* reset and copied by the layer's own command buffers, the couriers */
    VECTOR(Recording *) recordings;
    VECTOR(VkCommandBuffer) couriers;
    Space landings[VALUE_KINDS];
    Moves moves; /* of slots, by the couriers, to those landings' mirrors */
} Pending;
typedef struct {
    Pending *first, *last;
} PendingList;
typedef struct {
    VkFence fence;
    uint64_t serial;
} Marker;
typedef struct {
    VkSemaphore semaphore;
    uint64_t value;
} Point;
/* A submission's wait for a timeline semaphore. */
typedef struct {
    Point point;
    uint32_t timeline_id;
    uint64_t serial;
} Hold;

/* The recordings that a queue has lately been given. */
#define RECALL_PLACES 1024
typedef struct Contents Contents;
typedef struct {
    uint64_t keys[RECALL_PLACES];
    uint64_t turns[RECALL_PLACES], turn; /* which tell the place that was used least recently */
    Contents *contents[RECALL_PLACES];
    size_t kept_bytes;
} Recall;

struct Queue {
    Device *device;
    VkQueue handle;
    uint32_t id, family, index;
    VkDeviceQueueCreateFlags flags;
    Lock submit_lock; /* for internally synchronised queues, and unguarded labels */
    /* Under the device's lock. Serials count submissions from 1. */
    uint64_t last_serial, submitted_serial;
    uint64_t done_serial;    /* known to have finished */
    uint64_t seen_serial;    /* known to the program too */
    uint64_t sighted_serial; /* and written to the capture */
    uint64_t marked_serial;  /* passed by one of the layer's own fences */
    VECTOR(Use) awaited;     /* the latest submission of each queue that its semaphores wait for */
    PendingList running, collected;
    VECTOR(Hold) holds;
    uint64_t watched_serial; /* of the oldest running submission, at the monitor's last tick */
    int64_t next_look_ns, stalled_ns; /* the latter is when that was submitted, once it is slow */
    VECTOR(Marker) markers;
    VkCommandPool courier_pool;
    VECTOR(VkCommandBuffer) idle_couriers;
    VECTOR(VkFence) idle_fences;
    VECTOR(uint64_t) values; /* those of the submission that is being read */
    Recall recall;
    FreeChunks free_landings; /* under the store's lock */
};

/* infos.c: one view of VkSubmitInfo and VkSubmitInfo2, over the layer's own copy. */
typedef struct {
    VkSubmitInfo *one;
    VkSubmitInfo2 *two;
} Submission;
/* A place in a submission: the program's buffer number `original`, or else a courier. */
typedef struct {
    VkCommandBuffer courier;
    uint32_t original;
} Place;
uint32_t submission_buffer_count(Submission submission);
Recorded submission_buffer(Submission submission, uint32_t index);
bool submission_wait(Submission submission, uint32_t index, Point *point);
bool submission_signal(Submission submission, uint32_t index, Point *point);
void submission_signal_at_end(Submission submission, Scratch *scratch);
bool submission_rearrange(Submission submission, const Place *places, uint32_t count,
                          Scratch *scratch);

/* signals.c: which submission each fence and semaphore stands for. All need the device's lock. */
void signal_add(VkObjectType type, uint64_t key, uint64_t value, Use use);
void signal_withdraw(VkObjectType type, uint64_t key, Use from);
bool signal_seen(Device *device, VkObjectType type, uint64_t key, uint64_t value);
bool queue_seen(Use use);
void note_waits(Queue *queue, Submission submission);
bool queue_follows(const Queue *queue, Use use);

/* claims.c, couriers.c, readback.c. All need the device's lock. */
void add_couriers(Queue *queue, Pending *pending, Submission submission, Scratch *scratch);
VkFence take_fence(Queue *queue);
bool claim_queries(Recording *recording, Use use, bool on_device);
void reset_on_host(const Recording *recording);
void withdraw_submissions(Use first);
void collect_queue(Queue *queue);
void note_result(Device *device, VkResult result);

/* contents.c. Both need the device's lock, and the first the capture's too. */
Written write_contents(Queue *queue, Recording *recording);
void forget_contents(Queue *queue);

/* journal.c. A patient wait is one that the program would not have given up. */
void journal_submission(Submission submission, Use use, Scratch *scratch);
void journal_sighting(const Queue *queue, bool patient);

/* stalls.c */
void note_holds(Submission submission, Use use);
void note_progress(Queue *queue);
void forget_timeline(Device *device, VkSemaphore semaphore);

/* pending.c */
void pending_append(PendingList *list, Pending *pending);
Pending *pending_pop(PendingList *list);
void pending_free(Queue *queue, Pending *pending);
