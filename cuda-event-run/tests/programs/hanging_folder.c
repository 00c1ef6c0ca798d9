// Preloaded, it makes one folder behave as if its server were down.

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mkdir(const char *path, mode_t mode) {
    while (strstr(path, "hanging folder")) pause();
    return mkdirat(AT_FDCWD, path, mode);
}
