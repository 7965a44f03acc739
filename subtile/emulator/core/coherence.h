// What waves know of one another's accesses, which `coherence.c` asks and `knowledge.c` keeps.
#pragma once

#include "machine.h"

// All that a view tells of one wave.
typedef struct {
    Progress progress;
    u32 written_back; // the last of its stores to have left L2
    bool has_seen_flag;
} Knowledge;

Knowledge recall(Machine *machine, u32 fact, u64 wave, u32 flag);
u32 join_facts(Machine *machine, u32 one, u32 other);
u32 released_by(Wave *wave);
void learn_on_completion(Wave *wave, u32 fact);
void catch_up(Wave *wave);
