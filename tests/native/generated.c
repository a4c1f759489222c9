/* `generated program SEED GATES`: a random valid program on three threads.

   It checks the buffer's contents against its own model, and prints each batch as the queue's
   number and what ran: dN, a dispatch of N workgroups; tN, a fill of N bytes; (N and ), a label.
   A * follows a command that cannot have a time of its own. GATES allows waits before signals. */
#include <pthread.h>

#include "rig.h"

enum { THREADS = 3, STEPS = 150, PRIMARIES = 4, SECONDARIES = 3, WORDS_EACH = 8, MOST_ITEMS = 128 };

typedef struct {
    char kind; /* f folds a value into a word, d touches nothing, t fills; or a bracket */
    uint32_t size, word, value;
    bool enclosed;
} Item;

typedef struct {
    VkCommandBuffer handle;
    VkCommandBufferUsageFlags usage;
    bool ready;
    uint64_t last_batch;
    uint32_t secondaries; /* a bit for each that it runs */
    Item items[MOST_ITEMS];
    uint32_t item_count;
} Recorded;

typedef struct {
    uint64_t random, submitted, finished, gates;
    uint32_t first_word, last_queue;
    VkCommandPool pool;
    VkSemaphore timeline, gate;
    VkFence fence;
    uint64_t fenced; /* the batch that will signal the fence, or 0 */
    Recorded primaries[PRIMARIES], secondaries[SECONDARIES];
} Player;

static Rig *rig;
static VkPipeline fold, idle;
static uint32_t queue_count, model[THREADS * WORDS_EACH];
static pthread_mutex_t queue_locks[MAX_QUEUES];

static uint32_t pick(Player *player, uint32_t choices) {
    player->random = player->random * 6364136223846793005u + 1442695040888963407u;
    return (player->random >> 33) % choices;
}

static void wait_for(Player *player, uint64_t batch) {
    if (batch <= player->finished) return;
    uint32_t way = pick(player, 6);
    uint64_t value = 0;
    if (way < 2 && player->fenced >= batch) {
        while (way && vkGetFenceStatus(rig->device, player->fence) == VK_NOT_READY) sleep_ms(0.05);
        wait_fence(rig, player->fence);
        batch = player->fenced;
        player->fenced = 0;
    } else if (way == 2 || way == 3) {
        REPEAT(i, queue_count) pthread_mutex_lock(&queue_locks[i]);
        CHECK(way == 2 ? vkQueueWaitIdle(rig->queues[player->last_queue].handle) : vkDeviceWaitIdle(rig->device));
        REPEAT(i, queue_count) pthread_mutex_unlock(&queue_locks[i]);
        batch = player->submitted;
    } else {
        for (; way == 4 && value < batch; sleep_ms(0.05))
            CHECK(vkGetSemaphoreCounterValue(rig->device, player->timeline, &value));
        wait_timeline(rig, player->timeline, batch);
    }
    player->finished = batch;
}

static void retire(Player *player, Recorded *recorded) {
    wait_for(player, recorded->last_batch);
    recorded->ready = false;
}

static void retire_users(Player *player, uint32_t secondary) {
    REPEAT(i, PRIMARIES)
        if (player->primaries[i].secondaries >> secondary & 1) retire(player, &player->primaries[i]);
}

static void add_work(Player *player, Recorded *recorded) {
    VkCommandBuffer commands = recorded->handle;
    Item item = {"ffdt"[pick(player, 4)], 1 + pick(player, 6), player->first_word + pick(player, WORDS_EACH - 1),
                 .value = pick(player, 1000)};
    if (item.kind == 't') {
        item.size = 4 + item.size % 2 * 4;
        vkCmdFillBuffer(commands, rig->data.handle, item.word * 4, item.size, item.value);
    } else {
        bind_kernel(rig, commands, item.kind == 'f' ? fold : idle, (Push){item.word, item.value});
        vkCmdDispatch(commands, item.size, 1, 1);
    }
    if (item.kind != 'd') barrier(commands);
    recorded->items[recorded->item_count++] = item;
}

static void add_secondary(Player *player, Recorded *outer) {
    uint32_t which = pick(player, SECONDARIES), work_count = 0;
    const Recorded *inner = &player->secondaries[which];
    bool shared = inner->usage & SIMULTANEOUS;
    if (!inner->ready || (!shared && (outer->usage & SIMULTANEOUS || outer->secondaries >> which & 1))) return;
    if (!shared) retire_users(player, which); /* it can belong to one primary only */
    outer->secondaries |= 1 << which;
    vkCmdExecuteCommands(outer->handle, 1, &inner->handle);
    REPEAT(i, inner->item_count) work_count += inner->items[i].kind > ')';
    REPEAT(i, inner->item_count) {
        outer->items[outer->item_count] = inner->items[i];
        outer->items[outer->item_count++].enclosed = shared && work_count > 1;
    }
}

static void add_bracket(Player *player, Recorded *recorded, bool opens) {
    Item item = {opens ? '(' : ')', .size = pick(player, 100)};
    char text[8];
    snprintf(text, sizeof text, "%u", item.size);
    if (opens)
        FN(rig, vkCmdBeginDebugUtilsLabelEXT)(recorded->handle,
            INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text));
    else FN(rig, vkCmdEndDebugUtilsLabelEXT)(recorded->handle);
    recorded->items[recorded->item_count++] = item;
}

static void record(Player *player, Recorded *recorded, bool secondary) {
    retire(player, recorded);
    uint32_t ending = pick(player, 3), depth = 0;
    if (recorded->handle && ending == 0) CHECK(vkResetCommandBuffer(recorded->handle, pick(player, 2)));
    if (ending == 1) vkFreeCommandBuffers(rig->device, player->pool, 1, &recorded->handle);
    if (!recorded->handle || ending == 1) recorded->handle = new_commands(rig, player->pool, secondary);
    recorded->usage = (VkCommandBufferUsageFlags[]){0, SIMULTANEOUS, ONE_TIME}[pick(player, 3 - secondary)];
    recorded->item_count = recorded->secondaries = 0;
    begin(recorded->handle, recorded->usage);
    REPEAT(i, pick(player, secondary ? 5 : 10)) {
        uint32_t choice = pick(player, 8);
        if (choice == 0) add_bracket(player, recorded, true), depth++;
        else if (choice == 1 && depth) add_bracket(player, recorded, false), depth--;
        else if (choice < 4 && !secondary) add_secondary(player, recorded);
        else add_work(player, recorded);
    }
    while (depth--) add_bracket(player, recorded, false);
    end(recorded->handle);
    recorded->ready = true;
}

static void play_on_model(const Recorded *recorded, FILE *line) {
    REPEAT(i, recorded->item_count) {
        Item item = recorded->items[i];
        if (item.kind == 'f') model[item.word] = model[item.word] * 31 + item.value;
        if (item.kind == 't') REPEAT(word, item.size / 4) model[item.word + word] = item.value;
        fprintf(line, " %c%u%s", item.kind == 'f' ? 'd' : item.kind, item.size, item.enclosed ? "*" : "");
    }
}

/* Takes whichever buffers Vulkan allows now. The queue's lock is held. */
static void submit_some(Player *player, uint32_t queue, Batch batch) {
    VkCommandBuffer handles[4];
    char text[8192] = "";
    FILE *line = fmemopen(text, sizeof text, "w");
    batch.buffers = handles;
    batch.signal = player->timeline;
    batch.signal_value = ++player->submitted;
    batch.submit2 = pick(player, 2);
    REPEAT(i, LENGTH(handles)) {
        Recorded *recorded = &player->primaries[pick(player, PRIMARIES)];
        if (!recorded->ready || (!(recorded->usage & SIMULTANEOUS) && recorded->last_batch > player->finished)) continue;
        handles[batch.count++] = recorded->handle;
        recorded->last_batch = player->submitted;
        recorded->ready = !(recorded->usage & ONE_TIME);
        play_on_model(recorded, line);
    }
    if (!player->fenced && pick(player, 2)) batch.fence = player->fence, player->fenced = player->submitted;
    submit(&rig->queues[queue], batch);
    fclose(line);
    printf("batch %u%s\n", queue, text);
}

static void submit_round(Player *player) {
    uint32_t queue = pick(player, queue_count);
    REPEAT(i, PRIMARIES)
        if (!player->primaries[i].ready && pick(player, 2)) record(player, &player->primaries[i], false);
    bool moves = queue != player->last_queue && player->submitted, gated = !moves && argument(1, 0) && !pick(player, 3);
    Batch first = {0};
    if (moves) first = (Batch){.wait = player->timeline, .wait_value = player->submitted};
    if (gated) first = (Batch){.wait = player->gate, .wait_value = ++player->gates};
    player->last_queue = queue;
    pthread_mutex_lock(&queue_locks[queue]);
    REPEAT(i, 1 + pick(player, 3)) submit_some(player, queue, i ? (Batch){0} : first);
    if (gated) signal_timeline(rig, player->gate, player->gates);
    pthread_mutex_unlock(&queue_locks[queue]);
}

static void *play(void *number) {
    Player *player = calloc(1, sizeof *player);
    player->random = argument(0, 0) * THREADS + (uintptr_t)number;
    player->first_word = (uintptr_t)number * WORDS_EACH;
    player->pool = new_pool(rig, rig->queues);
    player->timeline = new_timeline(rig);
    player->gate = new_timeline(rig);
    player->fence = new_fence(rig);
    REPEAT(step, STEPS) {
        uint32_t choice = pick(player, 40), which = pick(player, SECONDARIES);
        if (choice < 14) record(player, &player->primaries[pick(player, PRIMARIES)], false);
        else if (choice < 19) retire_users(player, which), record(player, &player->secondaries[which], true);
        else if (choice < 33) submit_round(player);
        else if (choice < 39) wait_for(player, player->submitted);
        else {
            REPEAT(i, PRIMARIES) retire(player, &player->primaries[i]);
            REPEAT(i, SECONDARIES) player->secondaries[i].ready = false;
            CHECK(vkResetCommandPool(rig->device, player->pool, pick(player, 2)));
        }
    }
    wait_for(player, player->submitted);
    free(player);
    return NULL;
}

CASE(program) {
    rig = rig_open((Options){.labels = true});
    fold = new_kernel(rig, "fold.comp");
    idle = new_kernel(rig, "idle.comp");
    while (queue_count < rig->queue_count && rig->queues[queue_count].family == rig->queues->family) queue_count++;
    pthread_t threads[THREADS];
    REPEAT(i, THREADS) REQUIRE(!pthread_create(&threads[i], NULL, play, (void *)(uintptr_t)i));
    REPEAT(i, THREADS) pthread_join(threads[i], NULL);
    CHECK(vkDeviceWaitIdle(rig->device));
    REQUIRE(!memcmp(model, rig->data.words, sizeof model));
    rig_close(rig);
}
