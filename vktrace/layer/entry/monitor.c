/* A thread for each device, which samples its clock and collects work that nobody waits for. */
#include "device/store.h"
#include "entry/entry.h"
#include "submission/submission.h"

#define TICK_NS (10 * MILLISECOND_NS)
#define BUSY_CALIBRATION_NS (15 * MILLISECOND_NS)
#define IDLE_CALIBRATION_NS (SECOND_NS / 2) /* well under half the wrap of a 32-bit counter */

static Lock devices_lock;
static Device *devices;

#define EACH_DEVICE(device) \
    for (Device *device = devices; device; device = device->monitor->next_device)

/* A tick samples at most twice: when one is due, and for a new window. */
static bool has_room_for_samples(const Device *device) {
    size_t calibrations = device->abilities & ABILITY_CALIBRATION ? 2 : 0;
    return capture_has_room(STREAM_CALIBRATION, calibrations) &&
           capture_has_room(STREAM_HEAP, 2 * device->memory.memoryHeapCount);
}

/* Returns false if it stopped because a file must grow first. */
static bool tick(Device *device) {
    if (!collect_without_growing(device) || !look_for_stalls(device)) return false;
    int64_t time_ns = now_ns(), age_ns = time_ns - device->calibrated_ns;
    bool tracing = tracing_at(time_ns) && capture_running();
    if ((tracing || device->busy) && !has_room_for_samples(device)) return false;
    if (device->busy ? age_ns > BUSY_CALIBRATION_NS : tracing && age_ns > IDLE_CALIBRATION_NS) {
        calibrate(device);
        if (tracing) sample_heaps(device, false);
    }
    if (tracing) note_window(device);
    return true;
}

static void *watch(void *argument) {
    Device *device = argument;
    lock(&device->lock);
    while (!device->monitor->stopping) {
        bool has_room = tick(device);
        /* A disk can be slow, and the program's submits and waits need this lock. */
        unlock(&device->lock);
        if (has_room) capture_fault_ahead();
        else capture_make_room();
        lock(&device->lock);
        if (has_room && !device->monitor->stopping)
            alarm_wait(&device->monitor->wake, &device->lock, TICK_NS);
    }
    unlock(&device->lock);
    return NULL;
}

static void flush(Device *device) {
    collect(device);
    if (device->busy) calibrate(device);
}

/* Lets a Tracer read what has finished so far. Never waits for the device. */
EXPORT void vktrace_flush(void) {
    lock(&devices_lock);
    EACH_DEVICE(device) {
        lock(&device->lock);
        flush(device);
        unlock(&device->lock);
    }
    unlock(&devices_lock);
}

/* The driver's own exit handlers come next, and no thread may be inside it then. The waits are
   limited, since a signal handler may have called exit while its thread held a lock. */
static void stop_at_exit(void) {
    int64_t deadline_ns = now_ns() + SECOND_NS;
    if (!lock_before(&devices_lock, deadline_ns)) return;
    EACH_DEVICE(device) {
        if (!lock_before(&device->lock, deadline_ns)) continue;
        device->monitor->stopping = true;
        unlock(&device->lock);
    }
    unlock(&devices_lock);
}

static void before_fork(void) {
    lock(&devices_lock);
    EACH_DEVICE(device) lock(&device->lock);
    EACH_DEVICE(device) lock(&device->store->lock);
    lock(&handles_lock);
    lock(&capture_lock);
}

static void after_fork(void) {
    unlock(&capture_lock);
    unlock(&handles_lock);
    EACH_DEVICE(device) unlock(&device->store->lock);
    EACH_DEVICE(device) unlock(&device->lock);
    unlock(&devices_lock);
}

static void after_fork_in_child(void) {
    after_fork();
    EACH_DEVICE(device) device->inherited = true;
    devices = NULL;
    capture_forget();
    calls_forget();
}

__attribute__((constructor)) static void watch_forks(void) {
    process_watch_forks(before_fork, after_fork, after_fork_in_child);
}

void monitor_start(Device *device) {
    Monitor *monitor = device->monitor;
    alarm_init(&monitor->wake);
    capture_count_devices(1);
    lock(&devices_lock);
    monitor->next_device = devices;
    devices = device;
    monitor->started = capture_running() && thread_start(&monitor->thread, watch, device);
    unlock(&devices_lock);
    atexit(stop_at_exit); /* anew for each device, so that it runs before its driver's */
}

Device *monitored_device(const Instance *instance) {
    lock(&devices_lock);
    Device *device = devices;
    while (device && device->instance != instance) device = device->monitor->next_device;
    unlock(&devices_lock);
    return device;
}

void monitor_stop(Device *device) {
    if (device->inherited) return;
    lock(&devices_lock);
    Device **link = &devices;
    while (*link != device) link = &(*link)->monitor->next_device;
    *link = device->monitor->next_device;
    unlock(&devices_lock);

    lock(&device->lock);
    flush(device);
    device->monitor->stopping = true;
    alarm_ring(&device->monitor->wake);
    unlock(&device->lock);
    if (device->monitor->started) thread_join(device->monitor->thread);
    capture_count_devices(-1);
}
