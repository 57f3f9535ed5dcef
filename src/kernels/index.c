/* The algebra of positions. It emits nothing, but decides what is: a quotient and a remainder that cancel here cost no
 * division in the kernel, and lanes that prove to be neighbours are loaded as one vector. */
#include "kernels/index.h"

#include "base/hash.h"
#include "base/integer.h"

int64_t index_low(Index x) {
    int64_t low = x.constant;
    for (int i = 0; i < x.count; i++)
        low += x.terms[i].factor * (x.terms[i].factor > 0 ? x.terms[i].atom->low : x.terms[i].atom->high);
    return low;
}

int64_t index_high(Index x) {
    int64_t high = x.constant;
    for (int i = 0; i < x.count; i++)
        high += x.terms[i].factor * (x.terms[i].factor > 0 ? x.terms[i].atom->high : x.terms[i].atom->low);
    return high;
}

unsigned index_uses(Index x) {
    unsigned uses = 0;
    for (int i = 0; i < x.count; i++)
        uses |= x.terms[i].atom->uses;
    return uses;
}

uint64_t index_hash(Index x) {
    uint64_t hash = hash_mix(0, (uint64_t)x.constant);
    for (int i = 0; i < x.count; i++)
        hash = hash_mix(hash_mix(hash, (uint64_t)x.terms[i].atom->id), (uint64_t)x.terms[i].factor);
    return hash;
}

int64_t index_alignment(Index x) {
    int64_t alignment = gcd64(x.constant, 0);
    for (int i = 0; i < x.count; i++)
        alignment = gcd64(alignment, x.terms[i].factor);
    return alignment;
}

static bool same_index(Index a, Index b) {
    bool same = a.constant == b.constant && a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = a.terms[i].atom == b.terms[i].atom && a.terms[i].factor == b.terms[i].factor;
    return same;
}

static Index index_of(Algebra *algebra, const Atom *atom) {
    return (Index){.terms = arena_copy(algebra->arena, &(Term){atom, 1}, sizeof(Term)), .count = 1};
}

static Index intern(Algebra *algebra, Atom atom) {
    if (atom.low == atom.high)
        return index_constant(atom.low);
    for (int i = algebra->atoms.count - 1; i >= 0 && atom.kind != ATOM_VARIABLE; i--) {
        const Atom *known = algebra->atoms.at[i];
        if (known->kind == atom.kind && known->divisor == atom.divisor && same_index(known->operand, atom.operand))
            return index_of(algebra, known);
    }
    atom.id = algebra->atoms.count;
    atom.uses |= index_uses(atom.operand);
    Atom *made = arena_copy(algebra->arena, &atom, sizeof atom);
    LIST_PUSH(algebra->arena, algebra->atoms, made);
    return index_of(algebra, made);
}

Index index_variable(Algebra *algebra, const char *name, int64_t count, unsigned uses) {
    return intern(algebra, (Atom){.kind = ATOM_VARIABLE, .uses = uses, .high = count - 1, .name = name});
}

static Index add_scaled(Algebra *algebra, Index a, int64_t factor, Index b) {
    Term *terms = ARENA_NEW(algebra->arena, Term, a.count + b.count);
    int count = 0;
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        int order = i == a.count ? 1 : j == b.count ? -1 : a.terms[i].atom->id - b.terms[j].atom->id;
        Term term = {order <= 0 ? a.terms[i].atom : b.terms[j].atom, 0};
        term.factor += order <= 0 ? a.terms[i++].factor * factor : 0;
        term.factor += order >= 0 ? b.terms[j++].factor : 0;
        if (term.factor)
            terms[count++] = term;
    }
    return (Index){a.constant * factor + b.constant, terms, count};
}

static const Atom *lone_atom(Index x) {
    return x.count == 1 && !x.constant && x.terms[0].factor == 1 ? x.terms[0].atom : NULL;
}

/* If `high` is the digit above the remainder `low`, gives the two digits as one number. */
static bool join_digits(Algebra *algebra, const Atom *low, const Atom *high, Index *joined) {
    Index above = index_quotient(algebra, low->operand, low->divisor);
    if (lone_atom(above) == high) {
        *joined = low->operand;
        return true;
    }
    if (high->kind != ATOM_REMAINDER || !same_index(high->operand, above))
        return false;
    *joined = index_remainder(algebra, low->operand, low->divisor * high->divisor);
    return true;
}

static Index rejoined(Algebra *algebra, Index x) {
    for (int i = 0; i < x.count; i++)
        for (int j = 0; j < x.count && x.terms[i].atom->kind == ATOM_REMAINDER; j++) {
            Term low = x.terms[i], high = x.terms[j];
            Index joined;
            if (high.factor != low.factor * low.atom->divisor || !join_digits(algebra, low.atom, high.atom, &joined))
                continue;
            x = add_scaled(algebra, index_of(algebra, low.atom), -low.factor, x);
            x = add_scaled(algebra, index_of(algebra, high.atom), -high.factor, x);
            return rejoined(algebra, add_scaled(algebra, joined, low.factor, x));
        }
    return x;
}

Index index_combine(Algebra *algebra, Index a, int64_t factor, Index b) {
    return rejoined(algebra, add_scaled(algebra, a, factor, b));
}

/* x = unit * whole + rest, where the least value of `rest` is in [0, unit). */
static void split(Algebra *algebra, Index x, int64_t unit, Index *whole, Index *rest) {
    Term *wholes = ARENA_NEW(algebra->arena, Term, x.count), *rests = ARENA_NEW(algebra->arena, Term, x.count);
    *whole = (Index){.terms = wholes};
    *rest = (Index){.constant = x.constant, .terms = rests};
    for (int i = 0; i < x.count; i++) {
        if (x.terms[i].factor % unit == 0)
            wholes[whole->count++] = (Term){x.terms[i].atom, x.terms[i].factor / unit};
        else
            rests[rest->count++] = x.terms[i];
    }
    whole->constant = floor_div(index_low(*rest), unit);
    rest->constant -= whole->constant * unit;
}

/* The largest factor of `divisor` below which the low part of x never carries, with x split at it; else 1. */
static int64_t split_low_part(Algebra *algebra, Index x, int64_t divisor, Index *high, Index *low) {
    int64_t best = 1;
    for (int i = 0; i < x.count; i++) {
        int64_t unit = gcd64(x.terms[i].factor, divisor);
        Index whole, rest;
        if (unit <= best)
            continue;
        split(algebra, x, unit, &whole, &rest);
        if (index_high(rest) < unit) {
            best = unit;
            *high = whole;
            *low = rest;
        }
    }
    return best;
}

static Index quotient_of_rest(Algebra *algebra, Index x, int64_t divisor) {
    Index high, low;
    const Atom *atom = lone_atom(x);
    if (index_high(x) < divisor)
        return index_constant(0);
    int64_t unit = split_low_part(algebra, x, divisor, &high, &low);
    if (unit > 1)
        return index_quotient(algebra, high, divisor / unit);
    if (atom && atom->kind == ATOM_QUOTIENT)
        return index_quotient(algebra, atom->operand, atom->divisor * divisor);
    if (atom && atom->kind == ATOM_REMAINDER && atom->divisor % divisor == 0)
        return index_remainder(algebra, index_quotient(algebra, atom->operand, divisor), atom->divisor / divisor);
    return intern(algebra,
                  (Atom){.kind = ATOM_QUOTIENT, .high = index_high(x) / divisor, .divisor = divisor, .operand = x});
}

Index index_quotient(Algebra *algebra, Index x, int64_t divisor) {
    Index whole, rest;
    split(algebra, x, divisor, &whole, &rest);
    return add_scaled(algebra, quotient_of_rest(algebra, rest, divisor), 1, whole);
}

Index index_remainder(Algebra *algebra, Index x, int64_t divisor) {
    Index high, low;
    split(algebra, x, divisor, &high, &x);
    if (index_high(x) < divisor)
        return x;
    int64_t unit = split_low_part(algebra, x, divisor, &high, &low);
    if (unit > 1)
        return add_scaled(algebra, index_remainder(algebra, high, divisor / unit), unit, low);
    const Atom *atom = lone_atom(x);
    if (atom && atom->kind == ATOM_REMAINDER && atom->divisor % divisor == 0)
        return index_remainder(algebra, atom->operand, divisor);
    return intern(algebra, (Atom){.kind = ATOM_REMAINDER, .high = divisor - 1, .divisor = divisor, .operand = x});
}

Index index_guarded(Algebra *algebra, Index x, int64_t count) {
    if (index_low(x) >= 0 && index_high(x) < count)
        return x;
    /* Keeping the low part outside the guard keeps a vector's lanes together. */
    Index high, low;
    int64_t unit = split_low_part(algebra, x, count, &high, &low);
    if (unit > 1)
        return add_scaled(algebra, index_guarded(algebra, high, count / unit), unit, low);
    return intern(algebra,
                  (Atom){.kind = ATOM_GUARDED, .uses = USES_GUARD, .high = count - 1, .divisor = count, .operand = x});
}

static Index atom_at_lane(Algebra *algebra, const Atom *atom, int lane) {
    if (!(atom->uses & USES_LANE))
        return index_of(algebra, atom);
    if (atom->kind == ATOM_VARIABLE)
        return index_constant(lane);
    /* Atoms share their operands, so each is worked out once. */
    Atom *known = algebra->atoms.at[atom->id];
    if (known->known_lane == lane + 1)
        return known->at_lane;
    Index operand = index_at_lane(algebra, atom->operand, lane);
    known->known_lane = lane + 1;
    known->at_lane = (atom->kind == ATOM_QUOTIENT    ? index_quotient
                      : atom->kind == ATOM_REMAINDER ? index_remainder
                                                     : index_guarded)(algebra, operand, atom->divisor);
    return known->at_lane;
}

Index index_at_lane(Algebra *algebra, Index x, int lane) {
    Index result = index_constant(x.constant);
    for (int i = 0; i < x.count; i++)
        result = add_scaled(algebra, atom_at_lane(algebra, x.terms[i].atom, lane), x.terms[i].factor, result);
    return rejoined(algebra, result);
}

bool index_is_contiguous(Algebra *algebra, Index x, Index *first) {
    for (int i = 0; i < x.count; i++)
        if (x.terms[i].atom->uses & USES_LANE && (x.terms[i].atom->kind != ATOM_VARIABLE || x.terms[i].factor != 1))
            return false;
    *first = index_at_lane(algebra, x, 0);
    return index_uses(x) & USES_LANE;
}
