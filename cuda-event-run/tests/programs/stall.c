// Stalls for a second, perhaps after it has put a file of its own where standard error was.
#include "scenario.h"

#include <fcntl.h>

static int data = -1;

// Any other file that was open at the start is replaced too, as when a daemon closes them all.
static void open_data(const char *path) {
    close(2);
    data = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK(data == 2);
    for (int other = 3; other < 2048 && is("every-descriptor"); other++) {
        if (fcntl(other, F_GETFD) != -1) dup2(data, other);
    }
}

int main(int count, char **given) {
    arguments = given;
    SCENARIO("data-before-start") open_data(arguments[2]);
    start();
    SCENARIO("data-after-start") open_data(arguments[2]);
    spin(stream, is("long") ? 5000 : 1000, 1);
    OK(cuStreamSynchronize(stream));
    CHECK(data == -1 || write(data, "data", 4) == 4);
    puts("done");
    return finish();
}
