/* A table in the caller's memory, read by the same rules as one in a file. */
#include "base/integer.h"
#include "data/source/readers.h"
#include "data/tables/table.h"

#include <float.h>
#include <math.h>

enum { SAMPLE_ROWS = 16 };

/* Only columns that aren't read as numbers, those that are kept and numbers that will be refused are spelt out. */
static const char *text_at(Column *column, const tn_column *given, int64_t row) {
    if (!given->numbers)
        return given->texts[row] ? given->texts[row] : "";
    bool is_number =
        column->role == COLUMN_NUMBER && column->values && !column->unit && fabs(given->numbers[row]) <= FLT_MAX;
    if (isnan(given->numbers[row]) || (!column->is_kept && (is_number || column->role == COLUMN_UNUSED)))
        return "";
    column->value_text = number_text(given->numbers[row]);
    return column->value_text.text;
}

Row table_next_row_in_memory(Table *table) {
    if (table->next_row == table->memory->rows)
        return (Row){0};
    for (int i = 0; i < table->width; i++)
        table->cells[i] = (char *)text_at(&table->columns[i], &table->memory->columns[i], table->next_row);
    return (Row){table->cells, table->width, table->next_row++};
}

/* Enough rows to tell whether a column names images. The header is the first, as in a file. */
static void take_sample(Table *table) {
    Arena *arena = &table->opening->scratch;
    table->sample_count = 1 + (int)min64(table->memory->rows, SAMPLE_ROWS);
    Row *sample = ARENA_NEW(arena, Row, table->sample_count);
    sample[0] = table->header;
    for (int row = 1; row < table->sample_count; row++) {
        sample[row] = (Row){ARENA_NEW(arena, char *, table->width), table->width, row - 1};
        for (int i = 0; i < table->width; i++)
            sample[row].cells[i] =
                arena_printf(arena, "%s", text_at(&(Column){.is_kept = true}, &table->memory->columns[i], row - 1));
    }
    table->sample = sample;
}

static bool is_whole(const tn_table *memory) {
    bool whole = memory->columns && memory->column_count > 0 && memory->column_count <= ROWS_MAX_CELLS &&
                 (!memory->targets || (memory->target_size > 0 && memory->target_size <= DATA_MAX_VALUES));
    for (int64_t i = 0; whole && i < memory->column_count; i++)
        whole = memory->columns[i].name && (memory->columns[i].numbers || memory->columns[i].texts);
    return whole;
}

tn_status read_table_in_memory(Opening *opening) {
    const tn_table *memory = opening->options->table;
    const char *path = opening->source->path;
    if (!is_whole(memory))
        return error_set(&opening->error, TN_ERROR_ARGUMENT,
                         "%s needs 1 to %d columns with names and contents, and a size for any targets", path,
                         ROWS_MAX_CELLS);
    RETURN_IF_FAILED(opening_set_size(opening, path, memory->rows, TN_DIMS(memory->column_count)));
    int width = (int)memory->column_count;
    Table table = {.opening = opening, .path = path, .memory = memory, .width = width, .separator = ','};
    table.header = (Row){ARENA_NEW(&opening->scratch, char *, width), width, -1};
    table.cells = ARENA_NEW(&opening->scratch, char *, width);
    for (int i = 0; i < width; i++)
        table.header.cells[i] = (char *)memory->columns[i].name;
    table_name_columns(&table);
    for (int i = 0; i < width; i++)
        table.columns[i].values = memory->columns[i].numbers;
    take_sample(&table);
    table_find_images(&table);
    return table_convert(&table);
}
