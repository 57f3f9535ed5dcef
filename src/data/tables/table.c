/* CSV and its relatives: converts the rows. */
#include "data/tables/table.h"

#include "api/context.h"
#include "data/labels/tags.h"
#include "data/labels/targets.h"
#include "data/pictures/image_list.h"
#include "data/source/readers.h"
#include "data/text/cell.h"

#include <math.h>
#include <string.h>

typedef struct Conversion {
    Table *table;
    bool named_classes, has_tags; /* tags are named too, and a row may have none */
    const char *image;
    ImageList images;
    float *values;
    Store *store;
    NameSet class_names;
    const char **labels;
    double *numbers;
    int64_t count, skipped, unlabelled, first_unlabelled;
} Conversion;

static tn_status read_targets(Conversion *conversion, Row row) {
    Table *table = conversion->table;
    if (conversion->named_classes) {
        int index = name_set_add(&conversion->class_names, cell_text(row, table->target));
        conversion->labels[conversion->count] = conversion->class_names.names.at[index];
        return TN_OK;
    }
    double *numbers = conversion->numbers + conversion->count * table->targets.count;
    for (int i = 0; i < table->targets.count; i++)
        RETURN_IF_FAILED(table_read_number(table, row, table->targets.at[i], &numbers[i]));
    return TN_OK;
}

/* Among names, "None" and its like are classes. */
static bool lacks_target(const Conversion *conversion, Row row) {
    const Table *table = conversion->table;
    for (int i = 0; i < table->targets.count && !conversion->has_tags; i++) {
        const char *text = cell_text(row, table->targets.at[i]);
        if (!*text || is_error_cell(text) ||
            (!conversion->named_classes && cell_parse_quantity(text).kind == CELL_MISSING))
            return true;
    }
    return false;
}

static tn_status convert_row(Conversion *conversion, Row row) {
    Table *table = conversion->table;
    if (row.count > table->width)
        return MALFORMED(table->opening, "%s, line %lld, column %d: the row has %d cells, but the table has %d columns",
                         table->path, (long long)row.line, table->width + 1, row.count, table->width);
    RETURN_IF_FAILED(table->images ? table_read_image(table, row, &conversion->image)
                                   : table_read_inputs(table, row, conversion->values));
    return read_targets(conversion, row);
}

static tn_status keep_row(Conversion *conversion, Row row) {
    const Table *table = conversion->table;
    Source *source = table->opening->source;
    for (int i = 0; source->dtype == TN_U8 && i < table->value_count; i++)
        ((unsigned char *)conversion->values)[i] = (unsigned char)(int)fminf(fabsf(conversion->values[i]), 255);
    for (int i = 0; i < table->kept.count; i++)
        source->kept[(conversion->count + 1) * table->kept.count + i] =
            arena_printf(table->opening->kept, "%s", cell_text(row, table->kept.at[i]));
    source->lines[conversion->count++] = row.line;
    if (table->images)
        LIST_PUSH(table->opening->kept, conversion->images.paths, conversion->image);
    return store_append(conversion->store, conversion->values,
                        (size_t)table->value_count * tn_dtype_size(source->dtype), &table->opening->error);
}

static tn_status convert(Conversion *conversion) {
    Table *table = conversion->table;
    Opening *opening = table->opening;
    table_restart(table);
    for (int64_t i = 0; i < table->row_count; i++) {
        Row row;
        RETURN_IF_FAILED(table_next_row(table, &row, false));
        if (lacks_target(conversion, row)) {
            conversion->first_unlabelled = conversion->unlabelled++ ? conversion->first_unlabelled : row.line;
            continue;
        }
        tn_status status = convert_row(conversion, row);
        if (status == TN_OK) {
            RETURN_IF_FAILED(keep_row(conversion, row));
            continue;
        }
        if (!opening->options->skip_corrupt || table->ambiguous)
            return status;
        const char *message = opening->error.message, *advice = strrchr(message, ';');
        if (conversion->skipped++ < MOST_NOTICES)
            context_notice(opening->context, "skipping %.*s",
                           advice && strstr(advice, "--skip") ? (int)(advice - message) : (int)strlen(message),
                           message);
        error_clear(&opening->error);
    }
    if (conversion->skipped > MOST_NOTICES)
        context_notice(opening->context, "%s: skipped %lld rows in all", table->path, (long long)conversion->skipped);
    if (conversion->unlabelled == table->row_count)
        return MALFORMED(opening, "%s, column %d: every row has a missing target", table->path, table->target + 1);
    if (conversion->unlabelled)
        context_notice(opening->context, "%s: leaving out this row, which has a missing target (%lld in all)",
                       table_place(table, conversion->first_unlabelled).text, (long long)conversion->unlabelled);
    return TN_OK;
}

static tn_dtype input_type(const Table *table) {
    for (const Column *column = table->columns; column < table->columns + table->width; column++) {
        bool has_blanks = column->filled < table->row_count && !table->opening->options->skip_corrupt;
        if (column->role == COLUMN_DATE || column->role == COLUMN_EMBEDDED ||
            (column->role == COLUMN_NUMBER &&
             (column->beyond_bytes || column->fractions || column->values || column->unit || has_blanks)))
            return TN_F32;
    }
    return TN_U8;
}

/* A few words among measurements are mistakes, to be reported; among whole numbers they may be classes. */
static bool has_named_classes(const Table *table) {
    const Column *target = &table->columns[table->target];
    int64_t names = target->words + target->truths + target->garbled;
    switch (table->opening->options->target_kind) {
    case TN_TARGET_VALUES: return false;
    case TN_TARGET_CLASS: return names > 0 || target->fractions > 0;
    default: return names > 0 && (names >= target->numbers || (target->fractions == 0 && !target->beyond_bytes));
    }
}

static tn_status read_stored_row(const Source *source, int64_t index, void *input, Error *error) {
    size_t bytes = (size_t)source->shape.at[0] * tn_dtype_size(source->dtype);
    return span_read((Span){source->state, 0}, index * (int64_t)bytes, input, bytes, error);
}

static tn_status use_own_targets(Opening *opening, const tn_table *memory) {
    const Source *source = opening->source;
    int64_t size = memory->target_size;
    double *kept = ARENA_NEW(&opening->scratch, double, (source->count * size));
    for (int64_t i = 0; i < source->count; i++)
        memcpy(kept + i * size, memory->targets + source->lines[i] * size, (size_t)size * sizeof *kept);
    return targets_from_numbers(opening, source->path, kept, size, NUMBERS_INDICES);
}

static void make_room_for_kept(const Table *table) {
    Source *source = table->opening->source;
    source->kept_count = table->kept.count;
    source->kept = ARENA_NEW(table->opening->kept, const char *, (table->row_count + 1) * table->kept.count + 1);
    for (int i = 0; i < table->kept.count; i++)
        source->kept[i] = arena_printf(table->opening->kept, "%s", table->columns[table->kept.at[i]].name);
}

/* Several target columns give their names to the labels, values or one-hot classes. */
static tn_status use_target_columns(Table *table, const char *place, const double *numbers) {
    Opening *opening = table->opening;
    int count = table->targets.count;
    RETURN_IF_FAILED(targets_from_numbers(opening, place, numbers, count, NUMBERS_NAMES));
    if (count == 1)
        return TN_OK;
    opening->source->class_names = ARENA_NEW(opening->kept, const char *, count);
    for (int i = 0; i < count; i++)
        opening->source->class_names[i] = arena_printf(opening->kept, "%s", table->columns[table->targets.at[i]].name);
    return TN_OK;
}

/* Corrupt images may be skipped, and the rest of their rows goes with them. */
static tn_status use_images(Conversion *conversion) {
    const Table *table = conversion->table;
    Source *source = table->opening->source;
    const char **all = ARENA_NEW(&table->opening->scratch, const char *, conversion->count + 1);
    for (int64_t i = 0; i < conversion->count; i++)
        all[i] = conversion->images.paths.at[i];
    source->format = "images";
    RETURN_IF_FAILED(image_list_use(table->opening, &conversion->images, (ImageSize){0}));
    for (int64_t to = 0, from = 0; to < source->count; to++, from++) {
        while (all[from] != source->files[to])
            from++;
        source->lines[to] = source->lines[from];
        conversion->labels[to] = conversion->labels[from];
        for (int i = 0; i < table->targets.count; i++)
            conversion->numbers[to * table->targets.count + i] = conversion->numbers[from * table->targets.count + i];
        for (int i = 0; i < table->kept.count; i++)
            source->kept[(to + 1) * table->kept.count + i] = source->kept[(from + 1) * table->kept.count + i];
    }
    return TN_OK;
}

static void tell_of_odd_classes(const Conversion *conversion, const char *place) {
    const Opening *opening = conversion->table->opening;
    bool told_of_list = conversion->table->images || opening->options->target_kind == TN_TARGET_CLASS;
    for (int i = 0; i < conversion->class_names.names.count; i++) {
        const char *name = conversion->class_names.names.at[i];
        if (cell_parse(name).kind == CELL_MISSING && !is_one_of(name, "none"))
            context_notice(opening->context, "%s: \"%s\" is taken as a class; to leave its rows out, empty those cells",
                           place, name);
        if (told_of_list || !strpbrk(name, ";|"))
            continue;
        context_notice(opening->context,
                       "%s: \"%.60s\" is taken as one class; for several labels, give each a column of 0s and 1s, and "
                       "name those with --target",
                       place, name);
        told_of_list = true;
    }
}

static tn_status use_table(Table *table) {
    Opening *opening = table->opening;
    Source *source = opening->source;
    RETURN_IF_FAILED(
        opening_set_size(opening, table->path, table->row_count, TN_DIMS(table->images ? 1 : table->value_count)));
    Conversion conversion = {
        .table = table, .store = opening_add_store(opening), .class_names.arena = &opening->scratch};
    if (table->images && table->targets.count == 1)
        RETURN_IF_FAILED(table_has_tags(table, &conversion.has_tags));
    conversion.named_classes = conversion.has_tags || (table->targets.count == 1 && has_named_classes(table));
    conversion.values = ARENA_NEW(&opening->scratch, float, table->value_count);
    conversion.labels = ARENA_NEW(&opening->scratch, const char *, table->row_count);
    conversion.numbers = ARENA_NEW(&opening->scratch, double, (table->row_count * table->targets.count + 1));
    make_room_for_kept(table);
    source->lines = ARENA_NEW(opening->kept, int64_t, table->row_count);
    source->dtype = input_type(table);
    source->state = conversion.store;
    source->read = read_stored_row;
    int64_t bytes = table->row_count * table->value_count * (int64_t)tn_dtype_size(source->dtype);
    RETURN_IF_FAILED(store_expect(conversion.store, bytes, &opening->error));
    RETURN_IF_FAILED(convert(&conversion));
    RETURN_IF_FAILED(opening_set_size(opening, table->path, conversion.count, source->shape));
    if (table->images)
        RETURN_IF_FAILED(use_images(&conversion));
    else
        table_describe_columns(table);
    if (table->memory && table->memory->targets)
        return use_own_targets(opening, table->memory);
    if (table->target < 0)
        return TN_OK;
    const char *place = arena_printf(&opening->scratch, "%s, column %d", table->path, table->target + 1);
    if (conversion.has_tags)
        return targets_from_tags(opening, place, conversion.labels);
    if (opening->options->use == TN_DATA_TRAIN)
        tell_of_odd_classes(&conversion, place);
    return conversion.named_classes ? targets_from_names(opening, place, conversion.labels)
                                    : use_target_columns(table, place, conversion.numbers);
}

tn_status table_convert(Table *table) {
    table->opening->source->format = "table";
    RETURN_IF_FAILED(table_choose_columns(table));
    if (table->images)
        table_leave_out_inputs(table);
    RETURN_IF_FAILED(table_survey(table));
    if (!table->images)
        RETURN_IF_FAILED(table_place_columns(table));
    return use_table(table);
}

static tn_status read_rows(Table *table) {
    RETURN_IF_FAILED(table_find_layout(table));
    table_find_images(table);
    table_report_layout(table);
    return table_convert(table);
}

tn_status read_table(Opening *opening, const char *path) {
    Table table = {.opening = opening, .path = path};
    RETURN_IF_FAILED(rows_open(opening, path, &table.rows));
    tn_status status = read_rows(&table);
    const char *guess = rows_guessed_encoding(table.rows);
    if (guess)
        context_notice(opening->context,
                       "%s is read as %s, which is a guess; if its names look wrong, save it as UTF-8, or give "
                       "--encoding (windows-1252 for a western spreadsheet)",
                       path, guess);
    return status;
}
