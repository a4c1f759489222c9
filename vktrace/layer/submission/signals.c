/* Which submissions each fence and semaphore stands for. A fence's signals all have the value 0. */
#include "submission/queue.h"

/* Bounds the memory for a semaphore that the host never waits on. */
#define MOST_SIGNALS 16384
/* Bounds the time for a wait on it. */
#define RECENT_SIGNALS 16

typedef struct {
    uint64_t value;
    Use use;
} Signal;
typedef VECTOR(Signal) Signals;

static Signal *oldest(Signals *signals) {
    return signals && signals->count ? &signals->items[signals->head] : NULL;
}

static void signals_free(void *signals) {
    free(((Signals *)signals)->items);
    free(signals);
}

void signal_add(VkObjectType type, uint64_t key, uint64_t value, Use use) {
    Device *device = use.queue->device;
    ASSERT_HELD(&device->lock);
    if (!handle_find(device, type, key))
        keep_state(device, type, key, allocate(sizeof(Signals)), signals_free);
    Signals *signals = handle_find(device, type, key);
    if (!signals) return;
    for (Signal *first; (first = oldest(signals));) {
        bool seen = first->use.serial <= first->use.queue->seen_serial;
        if (!seen && signals->count - signals->head < MOST_SIGNALS) break;
        DROP_FIRST(*signals);
    }
    if (!RESERVE(*signals, 1)) return;
    /* Two queues may promise a timeline's values out of order. */
    size_t at = signals->count++;
    for (; at > signals->head && signals->items[at - 1].value > value; at--)
        signals->items[at] = signals->items[at - 1];
    signals->items[at] = (Signal){value, use};
}

/* Forgets the signals of a submit call that failed. */
void signal_withdraw(VkObjectType type, uint64_t key, Use from) {
    ASSERT_HELD(&from.queue->device->lock);
    Signals *signals = handle_find(from.queue->device, type, key);
    if (!signals) return;
    EACH(signal, *signals)
        if (signal->use.queue == from.queue && signal->use.serial >= from.serial)
            signal->use.serial = 0;
}

/* A signal covers all earlier submissions of its queue. Returns whether the program learnt anything. */
bool queue_seen(Use use) {
    ASSERT_HELD(&use.queue->device->lock);
    if (use.serial <= use.queue->seen_serial) return false;
    use.queue->seen_serial = use.serial;
    use.queue->done_serial = GREATER(use.queue->done_serial, use.serial);
    return true;
}

bool signal_seen(Device *device, VkObjectType type, uint64_t key, uint64_t value) {
    ASSERT_HELD(&device->lock);
    Signals *signals = handle_find(device, type, key);
    bool news = false;
    for (Signal *first;
         (first = oldest(signals)) && (first->value <= value || !first->use.serial);) {
        news |= queue_seen(first->use);
        DROP_FIRST(*signals);
    }
    return news;
}

static void follow(Queue *queue, Use use) {
    EACH(known, queue->awaited) {
        if (known->queue != use.queue) continue;
        known->serial = GREATER(known->serial, use.serial);
        return;
    }
    APPEND(queue->awaited, use);
}

/* A semaphore holds back its own submission and all later ones on that queue. */
void note_waits(Queue *queue, Submission submission) {
    ASSERT_HELD(&queue->device->lock);
    Point wait;
    for (uint32_t i = 0; queue->device->queue_count > 1 && submission_wait(submission, i, &wait);
         i++) {
        const Signals *signals = STATE(queue->device, SEMAPHORE, wait.semaphore);
        if (!signals) continue;
        for (size_t at = signals->count, left = RECENT_SIGNALS; left && at-- > signals->head;) {
            if (signals->items[at].value > wait.value) continue;
            follow(queue, signals->items[at].use);
            left--;
        }
    }
}

bool queue_follows(const Queue *queue, Use use) {
    EACH(known, queue->awaited)
        if (known->queue == use.queue) return known->serial >= use.serial;
    return false;
}

/* Older validation layers stall for 10 s if the layer sees its fence pass while the signal that
   let it pass has yet to return. */
VkResult hook_SignalSemaphore(VkDevice handle, const VkSemaphoreSignalInfo *info) {
    Device *device = find_device(handle);
    if (device->validated) lock(&device->lock);
    VkResult result = device->next.SignalSemaphore(handle, info);
    if (device->validated) unlock(&device->lock);
    return result;
}

static void forget(Device *device, VkObjectType type, uint64_t key) {
    lock(&device->lock);
    handle_drop(device, type, key);
    unlock(&device->lock);
}

void hook_DestroyFence(VkDevice handle, VkFence fence, const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    forget(device, VK_OBJECT_TYPE_FENCE, KEY(fence));
    device->next.DestroyFence(handle, fence, allocator);
}

/* Exporting a sync file resets the fence, which may then be used anew while its submission runs. */
VkResult hook_GetFenceFdKHR(VkDevice handle, const VkFenceGetFdInfoKHR *info, int *file) {
    Device *device = find_device(handle);
    VkResult result = device->next.GetFenceFdKHR(handle, info, file);
    if (result == VK_SUCCESS && info->handleType == VK_EXTERNAL_FENCE_HANDLE_TYPE_SYNC_FD_BIT)
        forget(device, VK_OBJECT_TYPE_FENCE, KEY(info->fence));
    return result;
}

void hook_DestroySemaphore(VkDevice handle, VkSemaphore semaphore,
                           const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    forget(device, VK_OBJECT_TYPE_SEMAPHORE, KEY(semaphore));
    forget_timeline(device, semaphore);
    device->next.DestroySemaphore(handle, semaphore, allocator);
}
