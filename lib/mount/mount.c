/*
 * Finding which file system an open file is on, and of what kind that is. statfs(2) would ask a FUSE or NFS server, so
 * the kind comes from the kernel's table of mounts.
 */
#include "mount/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

enum {
    MOUNT_ID_UNIQUE = 0x4000, /* STATX_MNT_ID_UNIQUE, since Linux 6.8. */
    /* An older kernel reuses the ID of a mount, so what was found under an ID is trusted only for this long. */
    REUSED_ID_SECONDS = 1,
};

static const struct {
    const char *types;
    gyre__mount_kind kind;
} kinds[] = {
    {" ext2 ext3 ext4 tmpfs devtmpfs ramfs rootfs ", GYRE__MOUNT_SIMPLE},
    {" xfs btrfs f2fs ", GYRE__MOUNT_LOCAL},
    {" overlay zfs bcachefs erofs squashfs vfat exfat ntfs3 ", GYRE__MOUNT_BLOCKING},
};

static void destroy_mounts(gyre_loop *loop, void *part)
{
    gyre__table *mounts = part;
    for (size_t i = 0; i < mounts->bucket_count; i++)
        for (gyre__entry *entry = mounts->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            gyre__give(loop, GYRE__OWNER(entry, gyre__mount, entry), sizeof(gyre__mount));
        }
    gyre__table_free(mounts);
}

static const gyre__extension_type mounts_type = {.size = sizeof(gyre__table), .destroy = destroy_mounts};

int gyre__stat_cached(int fd, struct statx *info)
{
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | MOUNT_ID_UNIQUE;
    return gyre__errno(statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, info));
}

/* In a line of mountinfo, the type follows the first " - ". Spaces in paths are escaped. */
static gyre__mount_kind kind_in(char *line)
{
    char *dash = strstr(line, " - ");
    char *end = dash ? strchr(dash + 3, ' ') : NULL;
    if (!end)
        return GYRE__MOUNT_REMOTE;
    end[1] = '\0';
    for (size_t i = 0; i < GYRE__COUNT(kinds); i++)
        if (strstr(kinds[i].types, dash + 2))
            return kinds[i].kind;
    return GYRE__MOUNT_REMOTE;
}

/* A chroot may have no table, or one without its own mount. A file system on a block device then counts as local. */
static bool read_kind(int fd, gyre__mount_kind *kind)
{
    struct statx info = {0};
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &info);
    *kind = info.stx_dev_major != 0 ? GYRE__MOUNT_LOCAL : GYRE__MOUNT_REMOTE;
    FILE *table = fopen("/proc/thread-self/mountinfo", "re");
    if (!table)
        return errno == ENOENT;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, table) > 0;)
        if (strtoull(line, NULL, 10) == info.stx_mnt_id) {
            *kind = kind_in(line);
            break;
        }
    free(line);
    fclose(table);
    return true;
}

/* A device number passes to another file system after an unmount, so the kind is checked for each mount ID. */
static void check_kind(gyre__mount *self, int fd, const struct statx *info)
{
    if (!(info->stx_mask & MOUNT_ID_UNIQUE) && gyre_now_ns() - self->checked_ns > REUSED_ID_SECONDS * GYRE_SECOND) {
        memset(self->ids, 0, sizeof self->ids);
        self->checked_ns = gyre_now_ns();
    }
    /* Where IDs are reused, a birth time tells tmpfs and Btrfs from the FUSE or NFS mount that takes their place. */
    uint64_t id = (info->stx_mnt_id + 1) << 1 | !!(info->stx_mask & STATX_BTIME);
    for (size_t i = 0; i < GYRE__COUNT(self->ids); i++)
        if (self->ids[i] == id)
            return;
    gyre__mount_kind before = self->kind;
    bool known = read_kind(fd, &self->kind);
    self->in_memory = self->kind == GYRE__MOUNT_SIMPLE && info->stx_dev_major == 0;
    if (self->kind != before)
        memset(self->ids, 0, sizeof self->ids);
    if (known)
        self->ids[self->next_id++ % GYRE__COUNT(self->ids)] = id;
}

void gyre__mount_init(gyre__mount *self)
{
    gyre__list_init(&self->calls.waiting);
    gyre__list_init(&self->readers.waiting);
    gyre__list_init(&self->writers.waiting);
}

GYRE__RARE static gyre__mount *add_mount(gyre_loop *loop, gyre__table *mounts, uint64_t hash)
{
    gyre__mount *self = gyre__take(loop, sizeof *self);
    if (!self)
        return NULL;
    *self = (gyre__mount){0};
    gyre__mount_init(self);
    if (gyre__table_insert(mounts, &self->entry, hash) == 0)
        return self;
    gyre__give(loop, self, sizeof *self);
    return NULL;
}

gyre__mount *gyre__mount_of_stat(gyre_loop *loop, int fd, const struct statx *info)
{
    gyre__table *mounts = gyre__loop_extension(loop, &mounts_type);
    if (!mounts)
        return NULL;
    uint64_t hash = gyre__hash_number(makedev(info->stx_dev_major, info->stx_dev_minor));
    gyre__entry *entry = gyre__table_find(mounts, hash, NULL);
    gyre__mount *self = entry ? GYRE__OWNER(entry, gyre__mount, entry) : add_mount(loop, mounts, hash);
    if (self)
        check_kind(self, fd, info);
    return self;
}

gyre__mount *gyre__mount_of(gyre_loop *loop, int fd)
{
    struct statx info;
    return gyre__stat_cached(fd, &info) < 0 ? NULL : gyre__mount_of_stat(loop, fd, &info);
}
