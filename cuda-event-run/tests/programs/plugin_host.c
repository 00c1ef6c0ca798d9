// Runs the job in a plugin. It does not link the driver itself.
#include "checks.h"

#include <dlfcn.h>

int main(int count, char **arguments) {
    int deep = count > 2 && strcmp(arguments[2], "deep") == 0 ? RTLD_DEEPBIND : 0;
    void *plugin = dlopen(arguments[1], RTLD_LAZY | deep);
    if (!plugin) return puts(dlerror()), 1;
    return ((int (*)(void))dlsym(plugin, "job"))();
}
