/* Writes a recording's commands, barriers and labels to the capture. Many programs record the same
   commands anew for every step, and those recordings share one copy there. A key only says where
   to look: two recordings count as equal if all their bytes are. */
#include "submission/queue.h"

#define WAYS 4 /* the places that one key can have */
#define MOST_KEPT_BYTES (8u << 20)

typedef struct {
    const void *data;
    size_t bytes;
} Part;
enum { PART_COMMANDS, PART_BARRIERS, PART_LABELS, PARTS };
#define PART(v) ((Part){(v).items, (v).count * sizeof *(v).items})

/* A recording that has been written, with its parts end to end. */
struct Contents {
    Written written;
    size_t part_bytes[PARTS], total_bytes;
    char data[];
};

static Written write_anew(const Recording *recording, uint64_t era) {
    Part barriers = PART(recording->barriers);
    Written written = {.era = era,
                       .first_command = capture_count(STREAM_COMMAND),
                       .barriers_blob = capture_passing_blob(barriers.data, barriers.bytes)};
    /* Labels go out with their text's place in the capture; the recording keeps its own. */
    size_t from = 0, count = recording->commands.count;
    for (size_t i = 0; recording->label_texts.count && i < count; i++) {
        CommandRecord label = recording->commands.items[i];
        if (label.operation != OPERATION_CmdBeginDebugUtilsLabelEXT) continue;
        uint64_t offset = capture_passing_text(recording->label_texts.items + label.size[0]);
        memcpy(label.size, &offset, sizeof offset);
        capture_append(STREAM_COMMAND, recording->commands.items + from, i - from);
        capture_append(STREAM_COMMAND, &label, 1);
        from = i + 1;
    }
    if (from < count)
        capture_append(STREAM_COMMAND, recording->commands.items + from, count - from);
    return written;
}

/* It reads only the fields that most often tell recordings apart, as each submit pays for it. */
static uint64_t key_of(const Recording *recording) {
    uint64_t sum = 0;
    EACH(command, recording->commands) {
        uint64_t kernel = (uint64_t)command->kernel << 32 | command->context.span_serial;
        uint64_t size = (uint64_t)(command->size[1] ^ command->size[2] << 16) << 32;
        sum = sum * 0x9E3779B97F4A7C15u + kernel + (size | command->size[0]) * 65599;
    }
    return hash_bytes(sum, recording->label_texts.items, recording->label_texts.count);
}

static bool holds(const Contents *contents, const Part *parts) {
    const char *data = contents->data;
    for (int i = 0; i < PARTS; data += parts[i++].bytes) {
        if (contents->part_bytes[i] != parts[i].bytes) return false;
        if (parts[i].bytes && memcmp(data, parts[i].data, parts[i].bytes)) return false;
    }
    return true;
}

static void drop_contents(Recall *recall, size_t place) {
    if (recall->contents[place]) recall->kept_bytes -= recall->contents[place]->total_bytes;
    free(recall->contents[place]);
    recall->contents[place] = NULL;
}

void forget_contents(Queue *queue) {
    for (size_t place = 0; place < RECALL_PLACES; place++) drop_contents(&queue->recall, place);
}

/* With no memory for it, later recordings are written in full, and nothing is lost. */
static void keep_contents(Queue *queue, size_t place, const Part *parts, Written written) {
    size_t bytes = 0;
    for (int i = 0; i < PARTS; i++) bytes += parts[i].bytes;
    if (bytes > MOST_KEPT_BYTES) return;
    if (queue->recall.kept_bytes + bytes > MOST_KEPT_BYTES) forget_contents(queue);
    Contents *contents = queue->recall.contents[place] = malloc(sizeof *contents + bytes);
    if (!contents) return;
    *contents = (Contents){.written = written};
    for (int i = 0; i < PARTS; i++) {
        if (parts[i].bytes)
            memcpy(contents->data + contents->total_bytes, parts[i].data, parts[i].bytes);
        contents->total_bytes += contents->part_bytes[i] = parts[i].bytes;
    }
    queue->recall.kept_bytes += bytes;
}

/* Contents are kept from their key's second coming, so those that never recur are never copied. */
static Written write_once(Queue *queue, const Recording *recording, uint64_t era) {
    Recall *recall = &queue->recall;
    Part parts[PARTS] = {PART(recording->commands), PART(recording->barriers),
                         PART(recording->label_texts)};
    uint64_t key = key_of(recording);
    size_t first = key % (RECALL_PLACES / WAYS) * WAYS, least_recent = first;
    bool key_recurs = false;
    for (size_t place = first; place < first + WAYS; place++) {
        if (recall->turns[place] < recall->turns[least_recent]) least_recent = place;
        if (recall->keys[place] != key) continue;
        key_recurs = true;
        Contents *contents = recall->contents[place];
        if (!contents || !holds(contents, parts)) continue;
        recall->turns[place] = ++recall->turn;
        if (contents->written.era != era) contents->written = write_anew(recording, era);
        return contents->written;
    }
    Written written = write_anew(recording, era);
    drop_contents(recall, least_recent);
    recall->keys[least_recent] = key;
    recall->turns[least_recent] = ++recall->turn;
    if (key_recurs) keep_contents(queue, least_recent, parts, written);
    return written;
}

Written write_contents(Queue *queue, Recording *recording) {
    uint64_t era = capture_era();
    if (recording->written.era != era) recording->written = write_once(queue, recording, era);
    return recording->written;
}
