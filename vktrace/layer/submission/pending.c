/* The lists of submissions whose queries or couriers are still in use. */
#include "submission/queue.h"

void pending_append(PendingList *list, Pending *pending) {
    pending->next = NULL;
    *(list->last ? &list->last->next : &list->first) = pending;
    list->last = pending;
}

Pending *pending_pop(PendingList *list) {
    Pending *pending = list->first;
    if (pending && !(list->first = pending->next)) list->last = NULL;
    return pending;
}

void pending_free(Queue *queue, Pending *pending) {
    EACH(recording, pending->recordings) recording_release(*recording);
    EACH(courier, pending->couriers) APPEND(queue->idle_couriers, *courier);
    for (int kind = 0; kind < VALUE_KINDS; kind++)
        space_release(queue->device, &pending->landings[kind]);
    free(pending->recordings.items);
    free(pending->couriers.items);
    free(pending->moves.items);
    free(pending);
}
