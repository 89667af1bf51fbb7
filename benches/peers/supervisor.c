// The least that a witness can cost: stops each call that would change a file, and only says yes.
// With -DRECORD it also does the least that an undo needs for a new file: it reads the path, sees
// that nothing is there, logs that before the call goes on, and looks again at the end.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define END(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define STOP(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), END(USER_NOTIF)
// Older headers lack these two, of Linux 6.6.
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

static struct sock_filter steps[] = {
    LOAD(nr),
#ifdef __x86_64__
    STOP(mkdir), STOP(rmdir), STOP(unlink), STOP(rename), STOP(link), STOP(symlink), STOP(chmod),
#endif
    STOP(mkdirat), STOP(unlinkat), STOP(renameat), STOP(renameat2), STOP(linkat), STOP(symlinkat),
    STOP(fchmod), STOP(fchmodat),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
    LOAD(args[2]),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1),
    END(USER_NOTIF),
    END(ALLOW),
};

#ifdef RECORD
static FILE *record;

__attribute__((constructor)) static void open_record(void) { record = tmpfile(); }

static void before(const struct seccomp_notif *call) {
    if (call->data.nr != SYS_openat && call->data.nr != SYS_mkdirat) return;
    char path[256] = {0}, through_caller[300];
    struct iovec here = {path, sizeof path - 1}, there = {(void *)call->data.args[1], sizeof path - 1};
    process_vm_readv(call->pid, &here, 1, &there, 1, 0);
    snprintf(through_caller, sizeof through_caller, "/proc/%d/cwd/%s", call->pid, path);
    struct stat seen;
    lstat(through_caller, &seen);
    fprintf(record, "%s\n", path);
    fflush(record);
}

static void after(void) {
    char path[256];
    struct stat seen;
    for (rewind(record); fgets(path, sizeof path, record);) lstat(strtok(path, "\n"), &seen);
}
#else
static void before(const struct seccomp_notif *call) {}
static void after(void) {}
#endif

int main(int argc, char **argv) {
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    // This process makes no such call itself, so it can be under the filter too.
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (argc < 2 || listener < 0) return perror("installing the filter"), 1;
    ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
    pid_t command = fork();
    if (command == 0) return execvp(argv[1], argv + 1), perror(argv[1]), 127;

    struct pollfd sources[] = {{listener, POLLIN, 0}, {syscall(SYS_pidfd_open, command, 0), POLLIN, 0}};
    while (poll(sources, 2, -1) > 0 && !sources[1].revents) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
        before(&call);
        struct seccomp_notif_resp yes = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &yes);
    }
    after();
    int status;
    return waitpid(command, &status, 0) < 0 || status != 0;
}
