#include "common/progress_bar.h"

#include <math.h>
#include <string.h>

enum { BAR_WIDTH = 12 };

Phrase duration(double seconds) {
    Phrase phrase = {"--:--"};
    long long whole = seconds >= 0 && seconds < 1e9 ? llround(seconds) : -1;
    if (whole >= 3600)
        snprintf(phrase.text, sizeof phrase.text, "%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60, whole % 60);
    else if (whole >= 0)
        snprintf(phrase.text, sizeof phrase.text, "%lld:%02lld", whole / 60, whole % 60);
    return phrase;
}

Phrase data_limit(const tn_progress *now) {
    Phrase phrase = {""};
    if (now->data_wait > 0.1)
        snprintf(phrase.text, sizeof phrase.text, " (%.0f%% waiting for data)", 100 * now->data_wait);
    return phrase;
}

Phrase progress_bar(const tn_progress *now, const char *unit) {
    char bar[BAR_WIDTH + 1] = {0};
    Phrase line;
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(BAR_WIDTH * now->step / now->steps));
    snprintf(line.text, sizeof line.text, "%s %lld/%lld [%s] %3lld%%  loss %.4g  %.0f/s%s  %s left", unit,
             (long long)now->epoch, (long long)now->epochs, bar, (long long)(100 * now->step / now->steps),
             now->train_loss, isfinite(now->examples_per_second) ? now->examples_per_second : 0, data_limit(now).text,
             duration(now->seconds_left).text);
    return line;
}
