/* The line that all the training commands show as they go. */
#ifndef TENON_CLI_COMMON_PROGRESS_BAR_H
#define TENON_CLI_COMMON_PROGRESS_BAR_H

#include "common/cli.h"

typedef struct Phrase {
    char text[192];
} Phrase;

/* Such as "1:05". */
Phrase duration(double seconds);
/* Says so if the data is the limit, and is otherwise empty. */
Phrase data_limit(const tn_progress *now);
/* `unit` is the word for an epoch. */
Phrase progress_bar(const tn_progress *now, const char *unit);

#endif
