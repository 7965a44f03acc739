// A kernel's decoded blocks, and the graph of the paths between them that Python has judged.
// Only Python adds to it, under its lock, while machines on other threads may be reading.

#include <stdatomic.h>
#include <stdlib.h>

#include "machine.h"

#define EXECUTOR_ADDRESS(name) execute_##name,
#define EXECUTOR_NAME(name) #name " "
static Executor *const EXECUTOR_TABLE[] = {EXECUTORS(EXECUTOR_ADDRESS)};

EXPORT const char *executor_names(void) { return EXECUTORS(EXECUTOR_NAME); }

typedef struct Edge {
    struct Edge *next;
    i64 address;
    u32 issue_mode;
    const Node *target;
} Edge;

typedef struct Allocation {
    struct Allocation *next;
    u64 contents[];
} Allocation;

typedef struct {
    Allocation *allocations;
    u32 vgprs;
} Program;

EXPORT Program *program_new(u32 vgprs) {
    Program *program = calloc(1, sizeof *program);
    if (program) program->vgprs = vgprs;
    return program;
}

EXPORT void program_free(Program *program) {
    while (program->allocations) {
        Allocation *next = program->allocations->next;
        free(program->allocations);
        program->allocations = next;
    }
    free(program);
}

static void *allocate(Program *program, size_t size) {
    Allocation *allocation = calloc(1, sizeof *allocation + size);
    if (!allocation) return NULL;
    allocation->next = program->allocations;
    program->allocations = allocation;
    return allocation->contents;
}

static u8 list_touches(const Operand *operands, size_t operand_count, Touch *touches) {
    u8 count = 0;
    for (const Operand *operand = operands; operand < operands + operand_count; operand++) {
        for (size_t number = operand->first; number < operand->first + operand->count; number++) {
            size_t index = 0;
            while (index < count && touches[index].word != number / 64) index++;
            if (index == count) touches[count++] = (Touch){.word = number / 64};
            u64 bit = (u64)1 << number % 64;
            touches[index].named |= bit;
            if (operand->role & (ROLE_READ | ROLE_MERGE)) touches[index].inputs |= bit;
            if (operand->role & ROLE_WRITE) touches[index].outputs |= bit;
        }
    }
    return count;
}

// Load `count` records, whose instructions get the numbers from `number` on.
EXPORT Block *program_add_block(Program *program, const u8 *records, u64 size, u64 count, u32 number,
                                i64 address) {
    size_t operand_total = (size - count * sizeof(Record)) / sizeof(Operand);
    Block *block = allocate(program, sizeof *block + count * sizeof(Instruction));
    Operand *operands = allocate(program, operand_total * sizeof *operands);
    Touch *touches =
        allocate(program, (2 * operand_total + count) * sizeof *touches); // a run spans at most two words
    if (!block || !operands || !touches) return NULL;
    block->count = count;
    for (size_t index = 0; index < count; index++) {
        Record record;
        memcpy(&record, records, sizeof record);
        memcpy(operands, records + sizeof record, record.operand_count * sizeof *operands);
        records += sizeof record + record.operand_count * sizeof *operands;
        for (Operand *operand = operands; operand < operands + record.operand_count; operand++)
            if (operand->first >= AGPR) operand->first = (u16)(operand->first - AGPR + VGPR + program->vgprs);
        address += record.encoding_size;
        Instruction *instruction = &block->instructions[index];
        *instruction = (Instruction){
            .execute = EXECUTOR_TABLE[record.executor],
            .touches = touches,
            .operands = operands,
            .touch_count = list_touches(operands, record.operand_count, touches),
            .operand_count = record.operand_count,
            .traits = record.traits,
            .table = record.table,
            .fields = record.fields,
            .number = number + (u32)index,
            .next_address = address,
        };
        operands += record.operand_count;
        for (size_t touch = 0; touch < MIN(instruction->touch_count, (size_t)QUICK_TOUCHES); touch++) {
            instruction->quick_named[touch] = touches[touch].named;
            instruction->quick_words[touch] = (u8)touches[touch].word;
        }
        touches += instruction->touch_count + 1;
    }
    return block;
}

EXPORT Node *program_add_node(Program *program, const Block *block, u32 number, u32 is_breakpoint) {
    Node *node = allocate(program, sizeof *node);
    if (!node) return NULL;
    node->block = block;
    node->number = number;
    node->is_breakpoint = is_breakpoint;
    return node;
}

EXPORT Edge *program_add_edge(Program *program, Node *from, i64 address, u32 issue_mode, const Node *target) {
    Edge *edge = allocate(program, sizeof *edge);
    if (!edge) return NULL;
    *edge = (Edge){atomic_load(&from->edges), address, issue_mode, target};
    atomic_store(&from->edges, edge);
    return edge;
}

const Node *follow(const Node *node, i64 address, u32 issue_mode) {
    for (const Edge *edge = node->edges; edge; edge = edge->next)
        if (edge->address == address && edge->issue_mode == issue_mode) return edge->target;
    return NULL;
}
