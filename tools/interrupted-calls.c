// Counts the calls that a signal fails with EINTR, when its handler does not restart them.
//
//   cc -O2 tools/interrupted-calls.c -o /tmp/interrupted-calls
//   perch sandbox -- /tmp/interrupted-calls [MICROSECONDS OF WORK BETWEEN CALLS]
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { SIGNALS = 5000, SIGNAL_PERIOD_US = 997 };

static volatile sig_atomic_t signals;

static void count(int number) {
    (void)number;
    signals++;
}

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv) {
    long work_us = argc > 1 ? atol(argv[1]) : 0;
    char path[] = "/tmp/interrupted-XXXXXX";
    if (close(mkstemp(path)) < 0) return perror("making a file in /tmp"), 1;

    struct sigaction action = {.sa_handler = count};
    struct itimerval period = {{0, SIGNAL_PERIOD_US}, {0, SIGNAL_PERIOD_US}}, stop = {0};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &period, NULL);
    long calls = 0, failed = 0;
    for (; signals < SIGNALS; calls++) {
        int file = open(path, O_WRONLY | O_APPEND);
        if (file >= 0) close(file);
        else if (errno == EINTR) failed++;
        else return perror(path), 1;
        for (long until = now_us() + work_us; now_us() < until;) {}
    }
    setitimer(ITIMER_REAL, &stop, NULL);
    unlink(path);
    printf("%ld of %ld calls failed, which is %.1f%% of the signals\n", failed, calls, 100.0 * failed / SIGNALS);
    return 0;
}
