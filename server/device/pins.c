/* Locks the pages of slabs and regions for a device. */
#include "device/device.h"
#include "device/inside.h"

void *device_pin(void *context, void *data, size_t size_bytes)
{
    struct device *device = context;
    pthread_mutex_lock(&device->context_lock);
    void *handle = device->context ? context_pin(device->context, data, size_bytes) : NULL;
    pthread_mutex_unlock(&device->context_lock);
    return handle;
}

_Static_assert((int)DEVICE_MAX_COUNT <= (int)REGION_PIN_SLOTS, "each device can pin a region");

/* Each fault brings a new context, so the count of faults identifies the context. */
struct region_pinner device_region_pinner(struct device *device)
{
    return (struct region_pinner){device->id, device->faults + 1, {device_pin, context_free, device}};
}
