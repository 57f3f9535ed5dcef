/* One unit of one example in one step of an LSTM or GRU, as graph/recurrent.h describes them. There are LENGTH + 1
 * steps: forward, the first only sets out the first state; backward, the last only gives that state's slopes. Each step
 * multiplies the weights by a row of EXCHANGED that the step before it wrote. */
#define IS_LSTM (GATES == 4)
#define EXCHANGED_WIDTH (BACKWARD ? 4 * WIDTH : WIDTH)
#define EXCHANGED_ROW(step) (BACKWARD ? (step) == LENGTH ? LENGTH : LENGTH - 1 - (step) : (step))
#define SUMS (BACKWARD ? 1 : GATES)
#define AT(row, example, width) (((row)*BATCH + (example)) * (width))

/* What a cell needs besides its sums, which is read before the step's wait. */
typedef struct Cell {
    float gates[4], hidden, carry, before, after;
} Cell;

#if BACKWARD
FUNCTION Cell read_cell(PARAMETERS, int step, int example, int unit) {
    int time = LARGER(LENGTH - 1 - step, 0);
    Cell cell;
    UNROLL for (int i = 0; i < 4; i++)
        cell.gates[i] = gate_of(ARGUMENTS, time, example, i * WIDTH + unit);
    cell.before = carry_of(ARGUMENTS, time, example, unit);
    cell.after = carry_of(ARGUMENTS, time + 1, example, unit);
    cell.hidden = slope_of(ARGUMENTS, LENGTH - step, example, unit);
    cell.carry = step ? CARRIES[AT(step - 1, example, WIDTH) + unit] : slope_of(ARGUMENTS, LENGTH + 1, example, unit);
    return cell;
}

FUNCTION void finish_cell(PARAMETERS, int step, int example, int unit, Cell cell, const float *sums) {
    const float *g = cell.gates;
    float hidden = cell.hidden + sums[0] + (IS_LSTM ? 0.0f : cell.carry), slopes[4], carry;
    if (IS_LSTM) {
        float squashed = fast_tanh(cell.after);
        carry = cell.carry + hidden * g[3] * (1.0f - squashed * squashed);
        slopes[0] = carry * g[2] * g[0] * (1.0f - g[0]);
        slopes[1] = carry * cell.before * g[1] * (1.0f - g[1]);
        slopes[2] = carry * g[0] * (1.0f - g[2] * g[2]);
        slopes[3] = hidden * squashed * g[3] * (1.0f - g[3]);
    } else {
        carry = hidden;
        slopes[3] = hidden * (1.0f - g[1]) * (1.0f - g[2] * g[2]);
        slopes[0] = slopes[3] * g[3] * g[0] * (1.0f - g[0]);
        slopes[1] = hidden * (cell.before - g[2]) * g[1] * (1.0f - g[1]);
        slopes[2] = slopes[3] * g[0];
    }
    UNROLL for (int i = 0; i < 4; i++) {
        float last = i == 0 ? hidden : i == 1 && IS_LSTM ? cell.carry : 0.0f;
        EXCHANGED[AT(EXCHANGED_ROW(step), example, 4 * WIDTH) + i * WIDTH + unit] = pack_pair(step == LENGTH ? last : slopes[i], 0.0f);
    }
    CARRIES[AT(step, example, WIDTH) + unit] = carry * g[1];
}
#else
FUNCTION Cell read_cell(PARAMETERS, int step, int example, int unit) {
    Cell cell;
    UNROLL for (int i = 0; i < GATES; i++)
        cell.gates[i] = input_of(ARGUMENTS, LARGER(step - 1, 0), example, i * WIDTH + unit);
    if (step) {
        cell.carry = CARRIES[AT(step - 1, example, WIDTH) + unit];
    } else {
        cell.hidden = first_hidden_of(ARGUMENTS, 0, example, unit);
        cell.carry = IS_LSTM ? first_carry_of(ARGUMENTS, 0, example, unit) : cell.hidden;
    }
    /* A GRU's reset gate scales the third gate's bias too. */
    UNROLL for (int i = 0; i < GATES; i++)
        cell.gates[IS_LSTM || i < 2 ? i : 3] = (IS_LSTM || i < 2 ? cell.gates[i] : 0.0f) + bias_of(ARGUMENTS, 0, 0, i * WIDTH + unit);
    return cell;
}

FUNCTION void finish_cell(PARAMETERS, int step, int example, int unit, Cell cell, const float *sums) {
    float *g = cell.gates;
    if (step) {
        UNROLL for (int i = 0; i < GATES; i++)
            g[IS_LSTM || i < 2 ? i : 3] += sums[i];
        g[0] = fast_sigmoid(g[0]);
        g[1] = fast_sigmoid(g[1]);
        g[2] = fast_tanh(IS_LSTM ? g[2] : g[2] + g[0] * g[3]);
        g[3] = IS_LSTM ? fast_sigmoid(g[3]) : g[3];
        cell.carry = IS_LSTM ? g[1] * cell.carry + g[0] * g[2] : g[2] + g[1] * (cell.carry - g[2]);
        cell.hidden = IS_LSTM ? g[3] * fast_tanh(cell.carry) : cell.carry;
    }
    EXCHANGED[AT(step, example, WIDTH) + unit] = pack_pair(cell.hidden, 0.0f);
    CARRIES[AT(step, example, WIDTH) + unit] = cell.carry;
#ifdef LAST_CARRY
    if (step == LENGTH)
        LAST_CARRY[AT(0, example, WIDTH) + unit] = cell.carry;
#endif
    UNROLL for (int i = 0; i < 4 && step; i++)
        KEPT_GATES[AT(step - 1, example, 4 * WIDTH) + i * WIDTH + unit] = pack_pair(g[i], 0.0f);
}
#endif

/* For fragments.cl. */
#define SIDE 16
#define ITEMS (SIDE * SIDE)
#define ELEMENT_BYTES 2
#define PART_M SIDE
#define PART_N (SUMS * SIDE)
#define BLOCKS_M 1
#define IS_NEEDED(row, column) 1
#define PITCH (PART_N + 8)
#define EMULATION_OFFSET (ITEMS / LANES * SIDE * PITCH * 4)
