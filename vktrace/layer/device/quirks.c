/* Looks a driver up in the table of vktrace/layer/quirks.py. */
#include <stdio.h>

#include "device/device.h"

static const struct {
    VkDriverId driver;
    int from_version, before_version;
    Quirk quirks;
} QUIRKS[] = {
#include "quirks.inc"
};

uint32_t find_quirks(const VkPhysicalDeviceDriverProperties *driver) {
    int version = 0;
    sscanf(driver->driverInfo, "%*[^0-9]%4d", &version);
    uint32_t quirks = 0;
    for (size_t i = 0; i < LENGTH(QUIRKS); i++)
        if (QUIRKS[i].driver == driver->driverID && QUIRKS[i].from_version <= version &&
            version < QUIRKS[i].before_version)
            quirks |= QUIRKS[i].quirks;
    return quirks;
}
