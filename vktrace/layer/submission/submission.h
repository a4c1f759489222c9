/* What the rest of the layer asks of a device's queues. */
#pragma once
#include "device/device.h"

bool queues_create(Device *device, const VkDeviceCreateInfo *info);
void queues_destroy(Device *device);
uint32_t queue_id(const struct Queue *queue);
void name_semaphore(Device *device, VkSemaphore semaphore, const char *name);
/* These need the device's lock. The last two return false where they stop for lack of room. */
void collect(Device *device);
bool collect_without_growing(Device *device);
bool look_for_stalls(Device *device);
