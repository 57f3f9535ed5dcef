/* The algebra of positions against plain arithmetic, on seeded expressions and for every value of their variables. */
#include "base/integer.h"
#include "kernels/index.h"
#include "support/support.h"

enum { VARIABLES = 3, EXPRESSIONS = 24, LANES = 4, MOST_POINTS = LANES * 6 * 6, SEEDS = 1000 };

typedef struct Expression {
    Index index;
    int64_t values[MOST_POINTS];
    bool defined[MOST_POINTS]; /* false where a guard fails */
} Expression;

/* A point is a value for each variable. The first variable is the lane, and varies fastest. */
typedef struct Sample {
    Algebra algebra;
    uint64_t random;
    int64_t counts[VARIABLES];
    int points;
    Expression expressions[EXPRESSIONS];
} Sample;

static int64_t variable_at(const Sample *sample, int variable, int64_t point) {
    for (int i = 0; i < variable; i++)
        point /= sample->counts[i];
    return point % sample->counts[variable];
}

/* As a kernel computes it, which divides only numbers that are not negative. */
static int64_t evaluate(const Sample *sample, Index x, int point) {
    int64_t sum = x.constant;
    for (int i = 0; i < x.count; i++) {
        const Atom *atom = x.terms[i].atom;
        int64_t value =
            atom->kind == ATOM_VARIABLE ? variable_at(sample, atom->id, point) : evaluate(sample, atom->operand, point);
        assert_true(value >= 0);
        if (atom->kind == ATOM_QUOTIENT)
            value /= atom->divisor;
        else if (atom->kind == ATOM_REMAINDER)
            value %= atom->divisor;
        assert_in_range(value, atom->low, atom->high);
        sum += x.terms[i].factor * value;
    }
    return sum;
}

static void add_variables(Sample *sample) {
    sample->points = 1;
    for (int i = 0; i < VARIABLES; i++) {
        sample->counts[i] = i ? test_random_between(&sample->random, 2, 6) : LANES;
        sample->points *= (int)sample->counts[i];
        Expression *x = &sample->expressions[i];
        x->index = index_variable(&sample->algebra, "v", sample->counts[i], i ? 0 : USES_LANE);
        for (int point = 0; point < MOST_POINTS; point++) {
            x->values[point] = variable_at(sample, i, point);
            x->defined[point] = true;
        }
    }
}

static void add_expression(Sample *sample, int place) {
    enum { SHIFT, QUOTIENT, REMAINDER, GUARD, SUM };
    static const int64_t numbers[] = {1, 2, 2, 3, 4, 4, 6, 8, 12};
    Algebra *algebra = &sample->algebra;
    const Expression *a = &sample->expressions[test_random_between(&sample->random, place / 2, place - 1)];
    const Expression *b = &sample->expressions[test_random_between(&sample->random, 0, place - 1)];
    Expression *x = &sample->expressions[place];
    int64_t kind = test_random_between(&sample->random, SHIFT, SUM + 2);
    int64_t n = numbers[test_random_between(&sample->random, 0, COUNT_OF(numbers) - 1)];
    int64_t factor = test_random_between(&sample->random, 0, 4) ? n : -n;
    x->index = kind == SHIFT       ? index_combine(algebra, a->index, 1, index_constant(-factor))
               : kind == QUOTIENT  ? index_quotient(algebra, a->index, n)
               : kind == REMAINDER ? index_remainder(algebra, a->index, n)
               : kind == GUARD     ? index_guarded(algebra, a->index, n)
                                   : index_combine(algebra, a->index, factor, b->index);
    for (int point = 0; point < sample->points; point++) {
        int64_t value = a->values[point], quotient = floor_div(value, n);
        int64_t results[] = {value - factor, quotient, value - n * quotient, value, value * factor + b->values[point]};
        x->values[point] = results[min64(kind, SUM)];
        x->defined[point] = a->defined[point] && (kind != GUARD || !quotient) && (kind < SUM || b->defined[point]);
    }
}

static void check_expression(Sample *sample, const Expression *x) {
    Index first;
    bool contiguous = index_is_contiguous(&sample->algebra, x->index, &first);
    int64_t alignment = index_alignment(x->index);
    for (int point = 0; point < sample->points; point++) {
        if (!x->defined[point])
            continue;
        int64_t value = x->values[point];
        Index at_lane = index_at_lane(&sample->algebra, x->index, point % LANES);
        assert_int_equal(evaluate(sample, x->index, point), value);
        assert_int_equal(evaluate(sample, at_lane, point), value);
        assert_false(index_uses(at_lane) & USES_LANE);
        assert_true(index_low(x->index) <= value && value <= index_high(x->index));
        assert_int_equal(alignment ? value % alignment : value, 0);
        if (contiguous)
            assert_int_equal(evaluate(sample, first, point) + point % LANES, value);
    }
}

static void expressions_keep_their_values(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        Arena arena = {0};
        Sample sample = {.algebra = {.arena = &arena}, .random = seed};
        add_variables(&sample);
        for (int i = VARIABLES; i < EXPRESSIONS; i++) {
            add_expression(&sample, i);
            check_expression(&sample, &sample.expressions[i]);
        }
        arena_free(&arena);
    }
}

static void digits_join_again(void **state) {
    (void)state;
    Arena arena = {0};
    Algebra algebra = {.arena = &arena};
    Index x = index_variable(&algebra, "x", 1001, 0), row = index_quotient(&algebra, x, 7);
    Index rows = index_combine(&algebra, index_quotient(&algebra, row, 11), 11, index_remainder(&algebra, row, 11));
    assert_int_equal(index_hash(index_combine(&algebra, rows, 7, index_remainder(&algebra, x, 7))), index_hash(x));
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(expressions_keep_their_values),
                                       cmocka_unit_test(digits_join_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
