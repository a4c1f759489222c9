/* A thread for each device, which samples its clock and collects work that nobody waits for. */
#include <signal.h>

#include "layer.h"

#define TICK_NS (10 * MILLISECOND_NS)
#define BUSY_CALIBRATION_NS (15 * MILLISECOND_NS)
#define IDLE_CALIBRATION_NS (SECOND_NS / 2) /* well under half the wrap of a 32-bit counter */

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static Device *devices;

#define EACH_DEVICE(device) for (Device *device = devices; device; device = device->next_device)

static struct timespec deadline(clockid_t clock, int64_t after_ns) {
    struct timespec now;
    clock_gettime(clock, &now);
    int64_t total_ns = now.tv_nsec + after_ns;
    return (struct timespec){now.tv_sec + total_ns / SECOND_NS, total_ns % SECOND_NS};
}

/* Keeps the tighter of two readings, since the first call after a pause is slow. */
static void calibrate(Device *device) {
    static const VkCalibratedTimestampInfoKHR DOMAINS[] = {
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_KHR, NULL, VK_TIME_DOMAIN_DEVICE_KHR},
        {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_KHR, NULL, VK_TIME_DOMAIN_CLOCK_MONOTONIC_KHR},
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
    pthread_mutex_lock(&capture_lock);
    capture_append(STREAM_CALIBRATION, &best, 1);
    pthread_mutex_unlock(&capture_lock);
}

/* Gives each stretch of tracing a first reading of the clock and the heaps. */
void note_window(Device *device) {
    uint64_t serial = LOAD(control->window_serial);
    if (device->window_serial == serial) return;
    device->window_serial = serial;
    calibrate(device);
    sample_heaps(device, true);
}

static void tick(Device *device) {
    collect(device);
    int64_t time_ns = now_ns(), age_ns = time_ns - device->calibrated_ns;
    bool tracing = tracing_at(time_ns) && capture_running();
    if (device->busy ? age_ns > BUSY_CALIBRATION_NS : tracing && age_ns > IDLE_CALIBRATION_NS) {
        calibrate(device);
        if (tracing) sample_heaps(device, false);
    }
    if (tracing) note_window(device);
}

static void *watch(void *argument) {
    Device *device = argument;
    pthread_setname_np(pthread_self(), "vktrace");
    pthread_mutex_lock(&device->lock);
    while (!device->stopping) {
        tick(device);
        struct timespec until = deadline(CLOCK_MONOTONIC, TICK_NS);
        pthread_cond_timedwait(&device->wake, &device->lock, &until);
    }
    pthread_mutex_unlock(&device->lock);
    return NULL;
}

static void flush(Device *device) {
    collect(device);
    if (device->busy) calibrate(device);
}

/* Lets a Tracer read what has finished so far. Never waits for the device. */
EXPORT void vktrace_flush(void) {
    pthread_mutex_lock(&devices_lock);
    EACH_DEVICE(device) {
        pthread_mutex_lock(&device->lock);
        flush(device);
        pthread_mutex_unlock(&device->lock);
    }
    pthread_mutex_unlock(&devices_lock);
}

/* The driver's own exit handlers come next, and no thread may be inside it then. The waits are
   limited, since a signal handler may have called exit while its thread held a lock. */
static void stop_at_exit(void) {
    struct timespec until = deadline(CLOCK_REALTIME, SECOND_NS);
    if (pthread_mutex_timedlock(&devices_lock, &until)) return;
    EACH_DEVICE(device) {
        if (pthread_mutex_timedlock(&device->lock, &until)) continue;
        device->stopping = true;
        pthread_mutex_unlock(&device->lock);
    }
    pthread_mutex_unlock(&devices_lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&devices_lock);
    EACH_DEVICE(device) pthread_mutex_lock(&device->lock);
    EACH_DEVICE(device) pthread_mutex_lock(&device->store_lock);
    pthread_mutex_lock(&handles_lock);
    pthread_mutex_lock(&capture_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&capture_lock);
    pthread_mutex_unlock(&handles_lock);
    EACH_DEVICE(device) pthread_mutex_unlock(&device->store_lock);
    EACH_DEVICE(device) pthread_mutex_unlock(&device->lock);
    pthread_mutex_unlock(&devices_lock);
}

static void after_fork_in_child(void) {
    after_fork();
    EACH_DEVICE(device) device->inherited = true;
    devices = NULL;
    capture_forget();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void monitor_start(Device *device) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&device->wake, &attributes);
    pthread_mutex_lock(&devices_lock);
    device->next_device = devices;
    devices = device;
    /* The program's signals must reach only its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    device->monitored = capture_running() && !pthread_create(&device->monitor, NULL, watch, device);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_mutex_unlock(&devices_lock);
    atexit(stop_at_exit); /* anew for each device, so that it runs before its driver's */
}

Device *monitored_device(const Instance *instance) {
    pthread_mutex_lock(&devices_lock);
    Device *device = devices;
    while (device && device->instance != instance) device = device->next_device;
    pthread_mutex_unlock(&devices_lock);
    return device;
}

void monitor_stop(Device *device) {
    if (device->inherited) return;
    pthread_mutex_lock(&devices_lock);
    Device **link = &devices;
    while (*link != device) link = &(*link)->next_device;
    *link = device->next_device;
    pthread_mutex_unlock(&devices_lock);

    pthread_mutex_lock(&device->lock);
    flush(device);
    device->stopping = true;
    pthread_cond_signal(&device->wake);
    pthread_mutex_unlock(&device->lock);
    if (device->monitored) pthread_join(device->monitor, NULL);
}
