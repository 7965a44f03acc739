// LLVM's disassembler follows null pointers on some invalid encodings, such as a reserved SDWA field or a
// literal where none may stand. This call survives that, as LLVM's own CrashRecoveryContext would.

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <signal.h>

#include "machine.h"

typedef size_t Disassemble(void *context, const u8 *bytes, u64 size, u64 address, char *text, size_t room);

static const int SIGNALS[] = {SIGSEGV, SIGILL};
static struct sigaction callers[COUNT(SIGNALS)];
static pthread_t caller;
static sigjmp_buf recovery;

static void restore(void) {
    for (size_t index = 0; index < COUNT(SIGNALS); index++)
        (void)sigaction(SIGNALS[index], &callers[index], NULL);
}

// Another thread's fault happens again on return, and then meets the process's own handler.
static void recover(int number) {
    restore();
    if (pthread_equal(pthread_self(), caller)) siglongjmp(recovery, number);
}

// Returns 0 if the bytes are no instruction. Only one thread at a time may call this.
EXPORT size_t disassemble_safely(Disassemble *disassemble, void *context, const u8 *bytes, u64 size,
                                 u64 address, char *text, size_t room) {
    if (sigsetjmp(recovery, false)) return 0;
    caller = pthread_self();
    struct sigaction ours = {.sa_handler = recover, .sa_flags = SA_NODEFER};
    for (size_t index = 0; index < COUNT(SIGNALS); index++)
        (void)sigaction(SIGNALS[index], &ours, &callers[index]);
    size_t length = disassemble(context, bytes, size, address, text, room);
    restore();
    return length;
}
