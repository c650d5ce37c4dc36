/* What this library is and what the system allows it, in words. */
#include "base/explain.h"
#include "loop/loop.h"

const char *gyre_version(void)
{
    return GYRE_VERSION;
}

const char *gyre_loop_explain(int status)
{
    switch (status) {
    case -EPERM:
        return "io_uring is turned off by the sysctl kernel.io_uring_disabled; set it to 0, or to 1 and join the group "
               "named by kernel.io_uring_group";
    case -EACCES:
        return "io_uring is blocked by a seccomp filter, as in Docker and Podman by default, or by a security module; "
               "allow io_uring_setup, io_uring_enter and io_uring_register";
    case -ENOSYS:
        return "this kernel has no io_uring; use Linux 6.1 or later, built with CONFIG_IO_URING";
    case -EOPNOTSUPP:
        return "this kernel's io_uring is too old; use Linux 6.1 or later";
    case -ENOMEM:
        return "not even the smallest ring fits in memory; raise the locked-memory limit (ulimit -l)";
    case -EMFILE:
        return "the process is out of descriptors; raise the limit (ulimit -n)";
    case -ENXIO:
        return "the list of CPUs is malformed, or names one outside the affinity mask; write it like 0,2-3";
    case -EINVAL:
        return "an option is out of range, or GYRE_DISABLE names an unknown feature; unset it, or set it to \"all\"";
    default:
        return gyre__explain(status);
    }
}

int gyre_loop_feature(const gyre_loop *loop, unsigned index, gyre_feature *feature)
{
    int status = feature ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    if (index >= GYRE__FEATURE_COUNT)
        return -ENOENT;
    *feature = (gyre_feature){gyre__feature_name(index), gyre__ring_has(loop->ring, index)};
    return 0;
}
