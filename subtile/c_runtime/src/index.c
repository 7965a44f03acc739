// Reads the part of an index that is for C. Every count and reference is checked here, and trusted after.
// tables.py is the other end.

#include "internal.h"

#include <string.h>

enum { FORMAT_VERSION = 1, TABLES_VERSION = 2 };
enum { MAGIC_BYTES = 8, PREAMBLE_BYTES = 16, TRAILER_BYTES = 24 };
enum { MOST_DEFLATION = 1032 }; // zlib's greatest ratio

// After its first fault it gives only zeros and empty lists, so a caller checks `status` once, at the end.
struct reader {
    struct bytes rest;
    struct index *index;
    subtile_status status;
};

static void require(struct reader *reader, bool holds, const char *what) {
    if (holds || reader->status) return;
    reader->status = FAIL(SUBTILE_INVALID_LIBRARY, "%s is damaged: %s; " REMEDY, reader->index->path, what);
}

static const unsigned char *skip(struct reader *reader, size_t size) {
    require(reader, size <= reader->rest.size, "it ends too early");
    if (reader->status) return NULL;
    reader->rest.start += size;
    reader->rest.size -= size;
    return reader->rest.start - size;
}

static void copy(struct reader *reader, void *into, size_t size) {
    const unsigned char *from = skip(reader, size);
    if (from) memcpy(into, from, size);
}

static uint32_t u32(struct reader *reader) {
    uint32_t value = 0;
    copy(reader, &value, sizeof value);
    return value;
}

static double f64(struct reader *reader) {
    double value = 0;
    copy(reader, &value, sizeof value);
    return value;
}

static uint32_t below(struct reader *reader, uint32_t bound) {
    uint32_t value = u32(reader);
    require(reader, value < bound, "a number is out of range");
    return reader->status ? 0 : value;
}

static const char *text(struct reader *reader) {
    const unsigned char *start =
        skip(reader, strnlen((const char *)reader->rest.start, reader->rest.size) + 1);
    return start ? (const char *)start : "";
}

static void *room(struct reader *reader, size_t count, size_t size) {
    void *items = reader->status ? NULL : allocate(&reader->index->arena, count, size);
    if (!items && !reader->status) reader->status = OUT_OF_MEMORY;
    return items;
}

// Room for a list. Each item takes a byte at least, so a damaged count cannot ask for much.
static void *list(struct reader *reader, uint32_t *count, size_t item_size) {
    *count = u32(reader);
    require(reader, *count <= reader->rest.size, "a list is too long");
    void *items = room(reader, *count, item_size);
    if (!items) *count = 0;
    return items;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare
#define READ_EACH(item, items, count)                                                                        \
    (items) = list(reader, &(count), sizeof *(items));                                                       \
    for (__typeof__(items) item = (items); !reader->status && item < (items) + (count); item++)
// NOLINTEND(bugprone-macro-parentheses)

static void read_texts(struct reader *reader, struct texts *texts) {
    READ_EACH(each, texts->each, texts->count) *each = text(reader);
}

static void read_node(struct reader *reader, const struct table *table, struct node *nodes,
                      uint32_t earlier) {
    struct node *node = &nodes[earlier];
    node->operation = (enum operation)below(reader, OPERATIONS);
    if (node->operation == CONSTANT) {
        node->constant = f64(reader);
    } else if (node->operation == TERM || node->operation == HAS_WORD) {
        node->x = below(reader, node->operation == TERM ? table->term_count : table->words.count);
        node->differs_by_kernel = node->operation == TERM;
    } else if (node->operation < ADD) {
        node->input = input_named(text(reader));
    } else {
        node->x = below(reader, earlier);
        node->y = below(reader, earlier);
        node->z = below(reader, earlier);
        node->differs_by_kernel = nodes[node->x].differs_by_kernel || nodes[node->y].differs_by_kernel ||
                                  nodes[node->z].differs_by_kernel;
    }
}

static void read_formula(struct reader *reader, const struct table *table, struct formula *formula,
                         uint32_t least_outputs) {
    READ_EACH(node, formula->nodes, formula->node_count) {
        read_node(reader, table, formula->nodes, (uint32_t)(node - formula->nodes));
    }
    require(reader, formula->node_count <= MOST_NODES, "a formula is too long");
    READ_EACH(check, formula->checks, formula->check_count) {
        check->is_broken = below(reader, formula->node_count);
        check->status = below(reader, 2) ? SUBTILE_INVALID_ARGUMENT : SUBTILE_UNSUPPORTED;
        check->message = text(reader);
        READ_EACH(number, check->numbers, check->number_count) *number = below(reader, formula->node_count);
    }
    READ_EACH(output, formula->outputs, formula->output_count) {
        output->name = text(reader);
        output->node = below(reader, formula->node_count);
    }
    require(reader, formula->output_count >= least_outputs, "a formula lacks a result");
}

size_t argument_size(enum argument_kind kind) { return kind < F64 ? 4 : 8; }

static void read_step(struct reader *reader, struct step *step, uint32_t nodes) {
    step->suffix = text(reader);
    step->workgroups = below(reader, nodes);
    step->threads = below(reader, nodes);
    size_t size = 0;
    READ_EACH(argument, step->arguments, step->argument_count) {
        argument->kind = (enum argument_kind)below(reader, ARGUMENT_KINDS);
        argument->input = input_named(text(reader));
        argument->node = below(reader, nodes);
        size += argument_size(argument->kind);
    }
    require(reader, size <= MOST_ARGUMENT_BYTES, "a kernel has too many arguments");
}

static void read_specialisation(struct reader *reader, const struct table *table,
                                struct specialisation *specialisation) {
    specialisation->speed = &table->speeds[below(reader, table->speed_count)];
    specialisation->only_by_name = below(reader, 2);
    read_formula(reader, table, &specialisation->serves, 0);
    read_formula(reader, table, &specialisation->limits, 0);
    read_formula(reader, table, &specialisation->launch, FIRST_OUTPUTS);
    READ_EACH(step, specialisation->steps, specialisation->step_count)
    read_step(reader, step, specialisation->launch.node_count);
    require(reader, specialisation->step_count <= MOST_STEPS, "a solution has too many kernels");
}

static void read_terms(struct reader *reader, struct table *table, uint32_t rows) {
    table->term_count = u32(reader);
    size_t count = (size_t)rows * table->term_count;
    require(reader, rows && count <= reader->rest.size / sizeof(double), "its terms do not fit");
    table->terms = room(reader, count, sizeof(double));
    if (table->terms) copy(reader, table->terms, count * sizeof(double));
}

static void read_rows(struct reader *reader, struct table *table) {
    struct code_object *files;
    uint32_t file_count;
    READ_EACH(each, files, file_count) {
        each->file = text(reader);
        each->digest = text(reader);
        require(reader, !strchr(each->file, '/'), "a code object is in another folder");
    }
    READ_EACH(row, table->rows, table->row_count) {
        row->name = text(reader);
        row->specialisation = &table->specialisations[below(reader, table->specialisation_count)];
        row->code_object = &files[below(reader, file_count)];
    }
    READ_EACH(preference, table->preferences, table->preference_count) {
        preference->row = below(reader, table->row_count);
        preference->m = f64(reader);
        preference->n = f64(reader);
        preference->k = f64(reader);
        preference->compute_units = f64(reader);
    }
}

static struct stream read_stream(struct reader *reader, struct bytes file) {
    uint32_t offset = u32(reader), size = u32(reader), inflated_size = u32(reader);
    require(reader, (size_t)offset + size <= file.size, "a table lies outside it");
    require(reader, inflated_size <= (size_t)size * MOST_DEFLATION, "a table is too large");
    if (reader->status) return (struct stream){{file.start, 0}, 0};
    return (struct stream){{file.start + offset, size}, inflated_size};
}

// Goes on reading in the stream's content.
static void enter(struct reader *reader, struct stream stream) {
    unsigned char *content = room(reader, stream.inflated_size, 1);
    if (!content) return;
    unsigned long size = stream.inflated_size;
    int error = reader->index->zlib.uncompress(content, &size, stream.deflated.start, stream.deflated.size);
    require(reader, !error, "a table does not inflate");
    reader->rest = (struct bytes){content, error ? 0 : size};
}

subtile_status read_table(struct index *index, struct table *table) {
    if (table->is_read) return SUBTILE_OK;
    struct reader reader[1] = {{table->stream.deflated, index, SUBTILE_OK}};
    enter(reader, table->stream);
    read_texts(reader, &table->words);
    uint32_t rows = u32(reader);
    read_terms(reader, table, rows);
    READ_EACH(speed, table->speeds, table->speed_count) read_formula(reader, table, speed, 1);
    READ_EACH(specialisation, table->specialisations, table->specialisation_count)
    read_specialisation(reader, table, specialisation);
    read_rows(reader, table);
    require(reader, rows == table->row_count, "its terms are not those of its rows");
    table->is_read = !reader->status;
    return reader->status;
}

static bool has_magic(const unsigned char *place, const char *magic) {
    return memcmp(place, magic, MAGIC_BYTES) == 0;
}

static subtile_status too_new(const char *path) {
    return FAIL(SUBTILE_INVALID_LIBRARY, "%s was written by a newer subtile; upgrade libsubtile", path);
}

subtile_status read_index(struct index *index, const char *path, struct bytes file) {
    index->path = path;
    TRY(find_zlib(&index->zlib));
    if (file.size < PREAMBLE_BYTES + TRAILER_BYTES || !has_magic(file.start, "SUBTILE"))
        return FAIL(SUBTILE_INVALID_LIBRARY, "%s is damaged, or not a subtile index; " REMEDY, path);
    struct reader reader[1] = {{file, index, SUBTILE_OK}};
    skip(reader, MAGIC_BYTES);
    uint32_t version = u32(reader), checksum = u32(reader);
    if (version > FORMAT_VERSION) return too_new(path);
    require(reader, version && checksum == index->zlib.crc32_z(0, reader->rest.start, reader->rest.size),
            "it fails its checksum");
    TRY(reader->status);
    if (!has_magic(file.start + file.size - MAGIC_BYTES, "SUBTILEC"))
        return FAIL(SUBTILE_INVALID_LIBRARY, "%s is from before the C runtime; build it again", path);

    skip(reader, reader->rest.size - TRAILER_BYTES);
    struct stream directory = read_stream(reader, file);
    if (u32(reader) > TABLES_VERSION) return too_new(path);
    enter(reader, directory);
    index->target = text(reader);
    index->compute_units = below(reader, INT32_MAX);
    read_texts(reader, &index->keys);
    READ_EACH(table, index->tables, index->table_count) {
        read_texts(reader, &table->type);
        table->stream = read_stream(reader, file);
    }
    return reader->status;
}
