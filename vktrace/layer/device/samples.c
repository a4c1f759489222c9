/* Readings of the device's clock and of its heaps. */
#include "device/device.h"

/* Keeps the tighter of two readings, since the first call after a pause is slow. */
void calibrate(Device *device) {
    ASSERT_HELD(&device->lock);
    static const VkCalibratedTimestampInfoKHR DOMAINS[] = {
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_KHR, NULL, VK_TIME_DOMAIN_DEVICE_KHR},
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_KHR, NULL, HOST_TIME_DOMAIN},
    };
    device->busy = false;
    device->calibrated_ns = now_ns();
    if (!(device->abilities & ABILITY_CALIBRATION) || device->lost) return;
    CalibrationRecord best = {.after_ns = INT64_MAX};
    for (int attempt = 0; attempt < 2; attempt++) {
        uint64_t readings[2] = {0}, deviation_ns = 0;
        int64_t before_ns = now_ns();
        if (device->next.GetCalibratedTimestampsKHR(device->handle, 1 + device->has_host_clock,
                                                    DOMAINS, readings, &deviation_ns) < 0)
            return;
        int64_t after_ns = now_ns();
        if (after_ns - before_ns < best.after_ns - best.before_ns)
            best = (CalibrationRecord){.ticks = readings[0],
                                       .host_ns = readings[1],
                                       .before_ns = before_ns,
                                       .after_ns = after_ns,
                                       .deviation_ns = LESSER(deviation_ns, UINT32_MAX),
                                       .device = device->id};
    }
    lock(&capture_lock);
    capture_append(STREAM_CALIBRATION, &best, 1);
    unlock(&capture_lock);
}

static void write_heap(Device *device, uint32_t index) {
    HeapRecord *heap = &device->heaps[index];
    CAPTURE(STREAM_HEAP, HeapRecord, .time_ns = now_ns(), .allocated_bytes = heap->allocated_bytes,
            .usage_bytes = heap->usage_bytes, .budget_bytes = heap->budget_bytes,
            .device = device->id, .heap = index);
}

void sample_heaps(Device *device, bool unchanged_too) {
    ASSERT_HELD(&device->lock);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                             .pNext = &budget};
    if (device->abilities & ABILITY_MEMORY_BUDGET)
        device->instance->next.GetPhysicalDeviceMemoryProperties2(device->physical, &all);
    for (uint32_t i = 0; i < device->memory.memoryHeapCount; i++) {
        HeapRecord *heap = &device->heaps[i];
        bool changed =
            heap->usage_bytes != budget.heapUsage[i] || heap->budget_bytes != budget.heapBudget[i];
        heap->usage_bytes = budget.heapUsage[i];
        heap->budget_bytes = budget.heapBudget[i];
        if (changed || unchanged_too) write_heap(device, i);
    }
}

/* Gives each stretch of tracing a first reading of the clock and the heaps. */
void note_window(Device *device) {
    ASSERT_HELD(&device->lock);
    uint64_t serial = LOAD(control->window_serial);
    if (device->window_serial == serial) return;
    device->window_serial = serial;
    calibrate(device);
    sample_heaps(device, true);
}

void count_allocated(Device *device, uint32_t heap, int64_t change_bytes) {
    bool tracing = tracing_at(now_ns());
    lock(&device->lock);
    if (tracing) note_window(device);
    device->heaps[heap].allocated_bytes += change_bytes;
    if (tracing) {
        write_heap(device, heap);
        sample_heaps(device, false);
    }
    unlock(&device->lock);
}
