/* Part of fault_layer.c: turns lavapipe's timestamps, which are host time, into an odd counter's.
     BITS                      the counter's width, without which the others do nothing
     PERIOD, DRIFT_PPM         its nanoseconds a tick, and its speed
     REPORTED_PERIOD           what the device claims instead
     WRAP_MS                   it wraps this long after the layer loads; else it starts near 2^60
     EPOCH_MS                  it starts this far from the shaders' clock instead
     RESTART_AT=N              it starts again from nothing at the Nth submit
     CALIBRATION_OFFSET_MS     calibrations have another epoch
     LOOSE_EVERY=N             N calibrations in each 4N are 3 ms wrong, and say so
     HOST_CLOCK=raw|monotonic  the only host clock that calibration offers
     SPOIL=zero|swap|wild|missing   harms the third tick of every fourth reading
     SAME=N                    each N ticks of a reading take the value of the last of them */

static struct {
    bool odd;
    uint64_t mask, first_tick;
    double ticks_per_ns;
    int64_t origin_ns, wrap_ns;
    _Atomic int64_t restart_ns;
} counter;

static int64_t host_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static uint32_t valid_bits(void) { return number("FAULT_BITS", 64); }

__attribute__((constructor)) static void start_counter(void) {
    counter.odd = getenv("FAULT_BITS");
    counter.mask = valid_bits() ? UINT64_MAX >> (64 - valid_bits()) : 0;
    counter.ticks_per_ns = (1 + number("FAULT_DRIFT_PPM", 0) / 1e6) / number("FAULT_PERIOD", 1);
    counter.origin_ns = counter.wrap_ns = host_ns(CLOCK_MONOTONIC) + number("FAULT_WRAP_MS", 0) * 1e6;
    counter.first_tick = getenv("FAULT_WRAP_MS") ? 0 : (1ull << 60) + (1ull << 30) + 1;
    if (getenv("FAULT_EPOCH_MS")) counter.first_tick = counter.origin_ns + (int64_t)(number("FAULT_EPOCH_MS", 0) * 1e6);
    counter.restart_ns = INT64_MAX;
}

static uint64_t tick_at(int64_t time_ns) {
    if (!counter.odd) return time_ns;
    if (time_ns >= counter.restart_ns) return 1 + (time_ns - counter.restart_ns) * counter.ticks_per_ns;
    return (counter.first_tick + (int64_t)((time_ns - counter.origin_ns) * counter.ticks_per_ns)) & counter.mask;
}

/* Locked. Returns false if a tick is to be missing. */
static bool distort(uint64_t *ticks, uint32_t count) {
    static uint32_t readings;
    FILE *log = count > 1 ? open_log("stamps") : NULL;
    REPEAT(i, count) {
        if (log) fprintf(log, "%llu\n", (unsigned long long)ticks[i]);
        ticks[i] = tick_at(ticks[i]);
    }
    if (log) fclose(log);
    uint32_t same = number("FAULT_SAME", 1);
    REPEAT(i, count) {
        uint32_t last = i - i % same + same - 1;
        ticks[i] = ticks[last < count ? last : count - 1];
    }
    if (count < 3 || ++readings % 4 || !getenv("FAULT_SPOIL")) return true;
    uint64_t third = ticks[2];
    ticks[2] = is_set("FAULT_SPOIL", "wild") ? third ^ 1ull << 45 : 0;
    if (is_set("FAULT_SPOIL", "swap")) ticks[2] = ticks[1], ticks[1] = third;
    return !is_set("FAULT_SPOIL", "missing");
}

static void set_period(VkPhysicalDeviceProperties *properties) {
    if (getenv("FAULT_DISCRETE")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    properties->limits.timestampPeriod = number("FAULT_REPORTED_PERIOD", number("FAULT_PERIOD", 1));
    properties->limits.timestampComputeAndGraphics = valid_bits() && !getenv("FAULT_QUEUES");
}

HOOK(void, GetPhysicalDeviceProperties, VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    next_GetPhysicalDeviceProperties(physical, properties);
    set_period(properties);
}

HOOK(void, GetPhysicalDeviceProperties2, VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all) {
    next_GetPhysicalDeviceProperties2(physical, all);
    set_period(&all->properties);
    VkPhysicalDeviceDriverProperties *driver = find_in_chain(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
    if (driver) driver->driverID = number("FAULT_DRIVER", driver->driverID);
}

static VkTimeDomainKHR host_domain(void) {
    return is_set("FAULT_HOST_CLOCK", "raw") ? VK_TIME_DOMAIN_CLOCK_MONOTONIC_RAW_KHR
                                             : VK_TIME_DOMAIN_CLOCK_MONOTONIC_KHR;
}

/* Each of the next two serves both spellings, which the registry gives no plain name. */
typedef PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsKHR PFN_vkGetPhysicalDeviceCalibrateableTimeDomains;
typedef PFN_vkGetCalibratedTimestampsKHR PFN_vkGetCalibratedTimestamps;

HOOK(VkResult, GetPhysicalDeviceCalibrateableTimeDomains, VkPhysicalDevice physical, uint32_t *count,
     VkTimeDomainKHR *domains) {
    if (!counter.odd) return next_GetPhysicalDeviceCalibrateableTimeDomains(physical, count, domains);
    if (domains) domains[0] = VK_TIME_DOMAIN_DEVICE_KHR, domains[1] = host_domain();
    *count = 2;
    return VK_SUCCESS;
}

HOOK(VkResult, GetCalibratedTimestamps, VkDevice device, uint32_t count,
     const VkCalibratedTimestampInfoKHR *infos, uint64_t *readings, uint64_t *deviation_ns) {
    static _Atomic uint32_t calls;
    MAY_REFUSE(GetCalibratedTimestamps);
    if (!counter.odd) return next_GetCalibratedTimestamps(device, count, infos, readings, deviation_ns);
    uint32_t run = number("FAULT_LOOSE_EVERY", 0);
    bool loose = run && calls++ / run % 4 == 3;
    int64_t now = host_ns(CLOCK_MONOTONIC), offset_ns = number("FAULT_CALIBRATION_OFFSET_MS", 0) * 1e6;
    REPEAT(i, count) {
        VkTimeDomainKHR domain = infos[i].timeDomain;
        if (domain == VK_TIME_DOMAIN_DEVICE_KHR) readings[i] = tick_at(now + offset_ns + loose * 3000000);
        else if (domain != host_domain()) abort();
        /* On a young machine the two clocks are too close to tell apart. */
        else readings[i] = now - (domain == VK_TIME_DOMAIN_CLOCK_MONOTONIC_RAW_KHR) * 1000000000ll;
    }
    *deviation_ns = loose ? 4000000 : 1 + 1 / counter.ticks_per_ns;
    return VK_SUCCESS;
}
