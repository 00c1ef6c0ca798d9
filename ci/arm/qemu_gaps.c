// Every emulated program preloads this. It gives the command two things that Linux has and qemu lacks.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// This serves only the command's use: it reads its own process, into one buffer.
ssize_t process_vm_readv(pid_t process, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags) {
    int memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    ssize_t copied = 0;
    for (const struct iovec *range = remote; range < remote + remote_count; range++) {
        char *into = (char *)local->iov_base + copied;
        if (pread(memory, into, range->iov_len, (off_t)range->iov_base) != range->iov_len) break;
        copied += range->iov_len;
    }
    close(memory);
    return copied;
}

// qemu makes up a process's own `stat` file, with another start time than other processes read
// there. It leaves the first thread's file alone.
int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    char own[64];
    sprintf(own, "/proc/%d/stat", getpid());
    if (strcmp(path, own) == 0) {
        sprintf(own, "/proc/%d/task/%d/stat", getpid(), getpid());
        path = own;
    }
    return openat(AT_FDCWD, path, flags, mode);
}
