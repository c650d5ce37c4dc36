/* Results that own something. */
#include <gyre/result.h>

#include <stdlib.h>

void gyre_result_release(const gyre_result *result)
{
    if (result && result->release)
        result->release(result);
}

static void free_data(const gyre_result *result)
{
    free(result->data);
}

gyre_result gyre_result_of_memory(void *data, size_t count)
{
    return data ? (gyre_result){.data = data, .count = count, .release = free_data} : (gyre_result){.status = -ENOMEM};
}
