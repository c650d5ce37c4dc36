/* Releasing and explaining results. */
#include "base/explain.h"

#include <gyre/memory.h>

void gyre_result_release(const gyre_result *result)
{
    if (result && result->release)
        result->release(result);
}

const char *gyre_result_explain(const gyre_result *result)
{
    if (!result)
        return gyre__explain(-EINVAL);
    if (result->status == 0)
        return "Success";
    return result->cause ? result->cause : gyre__explain(result->status);
}

static void free_data(const gyre_result *result)
{
    gyre_heap_free(result->data);
}

gyre_result gyre_result_of_memory(void *data, size_t count)
{
    return data ? (gyre_result){.data = data, .count = count, .release = free_data} : (gyre_result){.status = -ENOMEM};
}
