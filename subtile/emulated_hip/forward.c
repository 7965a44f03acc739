// A libamdhip64 that knows nothing of HIP. It sends each call's name and arguments to a server, and then
// reads and writes this process's memory as the server asks, until the server gives the result.
// All memory that HIP allocates lies in one arena, which both processes map. program.py is the other end.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "generated.h"

typedef uint64_t word;

enum { ARGUMENTS = 14, LONGEST_NAME = 64, LONGEST_PATH = 4096 };
enum { SERVER_SOCKET = 3, SERVER_ARENA = 4, ABOVE_THOSE = 10 };
enum verb { RETURN, READ, WRITE, MEASURE_TEXT, FIND_FOLDER };
enum { HIP_ERROR_NOT_INITIALIZED = 3 };

struct call {
    word thread;
    word arguments[ARGUMENTS];
    char name[LONGEST_NAME];
};

struct request {
    word verb, address, size;
};

static pthread_mutex_t one_call_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t started = PTHREAD_ONCE_INIT;
static pid_t owner;
static int server = -1;
static const char *current_function = "HIP";

static _Noreturn void fail(const char *what) {
    fprintf(stderr, "subtile run: %s: %s\n", current_function, what);
    _exit(1);
}

static void transfer(enum verb verb, void *start, size_t size) {
    for (char *next = start; size > 0;) {
        ssize_t done = verb == READ ? send(server, next, size, MSG_NOSIGNAL) : recv(server, next, size, 0);
        if (done > 0) {
            next += done;
            size -= (size_t)done;
        } else if (done < 0 && errno == EFAULT) {
            fail("a pointer is to memory that the program cannot use");
        } else if (done == 0 || errno != EINTR) {
            fail("the emulator has stopped");
        }
    }
}

// Moves a descriptor out of the way of those that the server is to get.
static int raised(int descriptor) {
    int copy = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, ABOVE_THOSE);
    if (copy < 0) fail(strerror(errno));
    close(descriptor);
    return copy;
}

// The command ends in `&`, so the server is no child that the program might wait for.
static void spawn_server(char *command, int socket, int arena) {
    char *words[] = {"sh", "-c", command, NULL}, *no_variables[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, SERVER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, arena, SERVER_ARENA);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t shell;
    int error = posix_spawn(&shell, "/bin/sh", &actions, NULL, words, no_variables);
    posix_spawn_file_actions_destroy(&actions);
    if (error) fail(strerror(error));
    while (waitpid(shell, NULL, 0) < 0 && errno == EINTR) continue;
}

// Under `ulimit -v`, the GPU gets half of the address space, in whole MiB.
static size_t arena_size(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur / 2 >= ARENA_BYTES) return ARENA_BYTES;
    return limit.rlim_cur / 2 >> 20 << 20;
}

static void start(void) {
    char *command = getenv("SUBTILE_HIP_SERVER");
    if (!command) fail("this libamdhip64 works only under `subtile run`, which sets SUBTILE_HIP_SERVER");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) fail(strerror(errno));
    server = raised(ends[0]);
    int far_end = raised(ends[1]), arena = raised(memfd_create("emulated GPU", MFD_CLOEXEC));
    size_t size = arena_size();
    if (ftruncate(arena, (off_t)size)) fail(strerror(errno));
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena, 0);
    if (base == MAP_FAILED) fail("there is no address space for the GPU's memory; raise `ulimit -v`");
    madvise(base, size, MADV_DONTDUMP);
    spawn_server(command, far_end, arena);
    close(far_end);
    close(arena);
    transfer(READ, &base, sizeof base);
    owner = getpid();
}

static word serve(void) {
    for (;;) {
        struct request request;
        transfer(WRITE, &request, sizeof request);
        void *address = (void *)(uintptr_t)request.address;
        if (request.verb == RETURN) return request.address;
        if (request.verb == MEASURE_TEXT) {
            word length = strlen(address);
            transfer(READ, &length, sizeof length);
        } else if (request.verb == FIND_FOLDER) {
            char folder[LONGEST_PATH] = {0};
            if (!getcwd(folder, sizeof folder)) memset(folder, 0, sizeof folder);
            transfer(READ, folder, sizeof folder);
        } else {
            transfer((enum verb)request.verb, address, request.size);
        }
    }
}

static word forward(struct call *call) {
    pthread_once(&started, start);
    if (getpid() != owner) return HIP_ERROR_NOT_INITIALIZED; // as with ROCm, HIP does not survive a fork
    call->thread = (word)pthread_self();
    pthread_mutex_lock(&one_call_at_a_time);
    current_function = call->name;
    transfer(READ, call, sizeof *call);
    word result = serve();
    pthread_mutex_unlock(&one_call_at_a_time);
    return result;
}

// Let the server report leaks before the program's exit is seen. Nothing here may change that exit.
__attribute__((destructor)) static void end(void) {
    if (getpid() != owner || pthread_mutex_trylock(&one_call_at_a_time)) return;
    struct call call = {.name = "exit"};
    struct request answer;
    if (send(server, &call, sizeof call, MSG_NOSIGNAL) == sizeof call)
        while (recv(server, &answer, sizeof answer, MSG_WAITALL) < 0 && errno == EINTR) continue;
    pthread_mutex_unlock(&one_call_at_a_time);
}

// HIP's arguments are integers, pointers and dim3, which all travel as words. So one prototype serves every
// function. Words beyond a function's own are whatever the registers and stack held, and are never used.
#define DEFINE(function)                                                                                     \
    __attribute__((visibility("default"))) word function(word a, word b, word c, word d, word e, word f,     \
                                                         word g, word h, word i, word j, word k, word l,     \
                                                         word m, word n) {                                   \
        struct call call = {0, {a, b, c, d, e, f, g, h, i, j, k, l, m, n}, #function};                       \
        return forward(&call);                                                                               \
    }

FOR_EACH_FUNCTION(DEFINE)
