#include "formats/safetensors/json.h"
#include "train/html/html.h"

#include <string.h>

void html_text(Text *page, const char *text) {
    Text valid = {.arena = page->arena};
    utf8_protect(&valid, text ? text : "");
    page->failed |= valid.failed;
    for (const char *c = text_string(&valid); *c; c++) {
        if (strchr("<>&\"'", *c))
            text_printf(page, "&#%d;", *c);
        else if ((unsigned char)*c < ' ')
            text_printf(page, "&#%d;", 0x2400 + *c); /* the control character's picture */
        else
            text_append(page, c, 1);
    }
}
