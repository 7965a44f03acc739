// Leaving the core from the middle of an instruction, and describing why.

#include <stdarg.h>
#include <stdio.h>

#include "machine.h"

_Noreturn void stop(Machine *machine, enum Stop why) { longjmp(machine->escape, (int)why); }

void *required(Machine *machine, void *allocated) {
    if (!allocated) stop(machine, STOP_OUT_OF_MEMORY);
    return allocated;
}

static void place(Fault *fault, u64 wave, const Instruction *at, const Instruction *earlier,
                  const char *kind) {
    fault->wave = wave;
    fault->instruction = at ? (i32)at->number : -1;
    fault->earlier = earlier ? (i32)earlier->number : -1;
    (void)snprintf(fault->kind, sizeof fault->kind, "%s", kind);
}

void describe(Fault *fault, u64 wave, const Instruction *at, const Instruction *earlier, const char *kind,
              const char *format, ...) {
    place(fault, wave, at, earlier, kind);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(fault->cause, sizeof fault->cause, format, values);
    va_end(values);
}

// Fault where the sources do not settle what hardware does. If that check is off, the likeliest is done.
void uncertain(Wave *wave, const char *format, ...) {
    if (!(wave->checks & CHECK_UNCERTAIN)) return;
    Fault *fault = &wave->machine->report.fault;
    place(fault, wave->number, wave->at, NULL, "uncertain");
    va_list values;
    va_start(values, format);
    (void)vsnprintf(fault->cause, sizeof fault->cause, format, values);
    va_end(values);
    stop(wave->machine, STOP_FAULT);
}

void require_all_or_no_lanes(Wave *wave, const char *cause) {
    u64 exec = exec_of(wave);
    if (exec && exec != wave->all_lanes) uncertain(wave, "%s", cause);
}
