/* Emits a macro with the PTX of one `wgmma`. The instruction names every accumulator, so its text depends on its width.
 */
#include "kernels/skeletons.h"

#include <string.h>

void write_warp_group_call(Text *source, const Instruction *instruction, WarpGroupCall call) {
    int each = instruction->d.elements, count = call.width / instruction->n * each;
    int words = call.a_in_registers ? instruction->a.elements / 2 : 1;
    const char *width = strchr(instruction->spelling, '%');
    text_printf(source, "#define %s(a, b, d, adds) __asm__ volatile(HIDDEN \"%.*s%d%s {", call.name,
                (int)(width - instruction->spelling), instruction->spelling, call.width, width + strlen("%d"));
    for (int i = 0; i < count; i++)
        text_printf(source, "%s%%%d", i ? ", " : "", i);
    text_printf(source, "}, %s%%%d", call.a_in_registers ? "{" : "", count);
    for (int i = 1; i < words; i++)
        text_printf(source, ", %%%d", count + i);
    text_printf(source, "%s, %%%d, \" #adds \", 1, 1", call.a_in_registers ? "}" : "", count + words);
    if (!instruction->only_along_k && !call.a_in_registers)
        text_printf(source, ", %d", call.transposes_a);
    if (!instruction->only_along_k)
        text_printf(source, ", %d", call.transposes_b);
    text_puts(source, ";\" :");
    for (int i = 0; i < count; i++)
        text_printf(source, "%s \"+f\"((d)[%d][%d])", i ? "," : "", i / each, i % each);
    text_puts(source, call.a_in_registers ? " :" : " : \"l\"(a),");
    for (int i = 0; i < words && call.a_in_registers; i++)
        text_printf(source, " \"r\"((a)[%d]),", i);
    text_puts(source, " \"l\"(b))\n");
}
