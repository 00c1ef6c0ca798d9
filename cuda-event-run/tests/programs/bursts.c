// Launches as fast as it can, and then makes no call for a while. "long" ends each burst with a
// kernel that fills that time, and "endless" leaves no such time.
#include "scenario.h"

int main(int count, char **given) {
    arguments = given;
    start();
    for (int burst = 0; burst < 10; burst++) {
        for (double began = now(); now() - began < 15;) {
            for (int launch = 0; launch < 11; launch++) spin(stream, 0, 0);
            // This gives the device time to finish, without a call that would say so.
            for (double paused = now(); is("endless") && now() - paused < 0.05;) {}
        }
        if (is("long")) spin(stream, 100, 0);
        if (!is("endless")) usleep(100 * 1000);
    }
    spin(stream, 0, 0);
    OK(cuStreamSynchronize(stream));
    return finish();
}
