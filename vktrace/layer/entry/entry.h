/* What this folder's files and the generated tables offer each other. */
#pragma once
#include "device/device.h"

/* Generated tables. */
typedef struct {
    const char *name;
    size_t offset;
    uint32_t core_version; /* 0 for an extension's spelling */
} TableEntry;
typedef struct {
    const char *name;
    PFN_vkVoidFunction function;
} Hook;
extern const TableEntry INSTANCE_ENTRIES[], DEVICE_ENTRIES[];
extern const Hook HOOKS[], WATCHES[];

/* instance.c */
void fill_table(void *table, const TableEntry *entries, uint32_t api_version,
                const Instance *instance, const Device *device);

/* monitor.c */
typedef struct Monitor {
    Device *next_device;
    Thread thread;
    Alarm wake;
    bool started, stopping; /* the latter under the device's lock */
} Monitor;
void monitor_start(Device *device);
Device *monitored_device(const Instance *instance); /* any one of its devices, or NULL */
void monitor_stop(Device *device);
