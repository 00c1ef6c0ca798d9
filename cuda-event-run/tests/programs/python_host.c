// Runs Python from its shared library: python_host LIBPYTHON SCRIPT HELD_STREAM SCENARIO.
//
// With LINKED it links that library. Otherwise it loads, starts, finalises and unloads one
// interpreter, with launches all along, and then runs the script in a second.
#include "checks.h"

#include <dlfcn.h>

#ifdef LINKED
int Py_BytesMain(int, char **);
extern char PyCode_Type[];

int main(int count, char **given) {
    // Without PIE, this use moves the type from the library into the executable.
    CHECK(PyCode_Type[0] || count);
    return Py_BytesMain(count - 1, given + 1);
}
#else
static void call(void *library, const char *name) { ((void (*)(void))dlsym(library, name))(); }

int main(int count, char **given) {
    void *held_stream = dlopen(given[3], RTLD_NOW);
    CHECK(held_stream);
    call(held_stream, "begin");
    call(held_stream, "launch");

    void *python = dlopen(given[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(python);
    call(held_stream, "launch");
    call(python, "Py_Initialize");
    call(held_stream, "launch");
    call(python, "Py_Finalize");
    CHECK(dlclose(python) == 0 && !dlopen(given[1], RTLD_NOW | RTLD_NOLOAD));
    call(held_stream, "launch");

    CHECK(python = dlopen(given[1], RTLD_NOW | RTLD_GLOBAL));
    int status = ((int (*)(int, char **))dlsym(python, "Py_BytesMain"))(count - 1, given + 1);
    call(held_stream, "launch");
    return status;
}
#endif
