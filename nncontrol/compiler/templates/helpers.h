{#- The C that printed functions call. Each block is printed only if it is used; p is the prefix and P its capitals.
    Every fast path gives the same bits as the portable one beside it. -#}

{% block inline %}
/* Define NNCONTROL_PORTABLE to build plain C99 with no fast paths. The results are the same. */
#if defined(__GNUC__) && !defined(NNCONTROL_PORTABLE)
#define {{P}}_GNU 1
#define {{P}}_INLINE static inline __attribute__((always_inline, unused))
#define {{P}}_SHARED static __attribute__((noinline, unused))
#else
#define {{P}}_GNU 0
#define {{P}}_INLINE static inline
#define {{P}}_SHARED static
#endif
/* The Cortex-M0+ and the AVR take many instructions for these helpers, so there a call saves flash. */
#if {{P}}_GNU && (defined(__AVR__) || (defined(__thumb__) && !defined(__thumb2__)))
#define {{P}}_SMALL_CORE 1
#define {{P}}_HELPER {{P}}_SHARED
#else
#define {{P}}_SMALL_CORE 0
#define {{P}}_HELPER static inline
#endif
{% endblock %}

{% block unroll %}
/* Inner loops are unrolled for speed, and the others are kept rolled for size. */
#define {{P}}_PRAGMA(text) _Pragma(#text)
#if !{{P}}_GNU || defined(__OPTIMIZE_SIZE__) || !defined(__OPTIMIZE__) || defined(__AVR__) || __SIZEOF_POINTER__ > 4
#define {{P}}_UNROLL(turns)
#elif !defined(__clang__) && __GNUC__ < 8
#define {{P}}_UNROLL(turns)
{% if is_float %}
#elif !defined(__ARM_FP) && !defined(__riscv_flen)
#define {{P}}_UNROLL(turns) {{P}}_PRAGMA(GCC unroll 1)
{% endif %}
#else
#define {{P}}_UNROLL(turns) {{P}}_PRAGMA(GCC unroll turns)
#endif
{% endblock %}

{% block no_memcpy %}
/* Keeps a loop that copies or clears from becoming a call to the C library. */
#if {{P}}_GNU
#define {{P}}_NO_MEMCPY __asm__ volatile("")
#else
#define {{P}}_NO_MEMCPY (void)0
#endif
{% endblock %}

{% block function %}
/* A Cortex-M0+ has few registers, and its short instructions reach only the first bytes of a struct, so inlining costs
 * it flash and stack. Clang does best if only the functions that call no others are kept apart. */
#if {{P}}_SMALL_CORE && defined(__thumb__) && defined(__clang__)
#define {{P}}_FUNCTION static
#define {{P}}_LEAF static __attribute__((noinline))
#elif {{P}}_SMALL_CORE && defined(__thumb__)
#define {{P}}_FUNCTION static __attribute__((noinline, cold))
#define {{P}}_LEAF {{P}}_FUNCTION
#else
#define {{P}}_FUNCTION static
#define {{P}}_LEAF static
#endif
{% endblock %}

{% block leaf %}{% endblock %}

{% block q %}
/* The real constant x in Qn. It is written only where every compiler gives the same integer. */
#define {{P}}_Q(x, n) ((int32_t)((x) * (1LL << (n)) + ((x) < 0 ? -0.5 : 0.5)))
{% endblock %}

{% block rom %}
/* An AVR would copy constants to its RAM unless told to read them from flash. */
#if {{P}}_GNU && defined(__AVR__)
#include <avr/pgmspace.h>
#define {{P}}_ROM PROGMEM
#define {{P}}_ROM8(entry) ((int8_t)pgm_read_byte(&(entry)))
#define {{P}}_ROM16(entry) ((int16_t)pgm_read_word(&(entry)))
#define {{P}}_ROM32(entry) ((int32_t)pgm_read_dword(&(entry)))
#define {{P}}_ROMF(entry) pgm_read_float(&(entry))
#else
#define {{P}}_ROM
#define {{P}}_ROM8(entry) (entry)
#define {{P}}_ROM16(entry) (entry)
#define {{P}}_ROM32(entry) (entry)
#define {{P}}_ROMF(entry) (entry)
#endif
{% endblock %}

{% block absolute %}
{{P}}_INLINE {{T}} {{name}}({{T}} x) { return x < 0 ? -x : x; }
{% endblock %}

{% block minimum %}
{{P}}_INLINE {{T}} {{name}}({{T}} a, {{T}} b) { return b < a ? b : a; }
{% endblock %}

{% block maximum %}
{{P}}_INLINE {{T}} {{name}}({{T}} a, {{T}} b) { return b > a ? b : a; }
{% endblock %}

{% block clip %}
{{P}}_HELPER {{T}} {{name}}({{T}} x, {{T}} low, {{T}} high)
{
    x = low > x ? low : x;
    return high < x ? high : x;
}
{% endblock %}

{% block floor_divide %}
static inline {{T}} {{name}}({{T}} a, {{T}} b) { return a < 0 ? -1 - (-1 - a) / b : a / b; }
{% endblock %}

{% block limit %}
/* x, held within +-bound. */
{{P}}_HELPER int32_t {{name}}(int32_t x, int32_t bound)
{
    if ((uint32_t)x + (uint32_t)bound <= 2 * (uint32_t)bound) return x;
    return x < 0 ? -bound : bound;
}
{% endblock %}

{% block limitf %}
/* x, held within +-bound. */
{{P}}_INLINE float {{name}}(float x, float bound)
{
#if {{P}}_GNU
    uint32_t x_bits, bound_bits; /* without their signs, floats are in the order of their bits */
    __builtin_memcpy(&x_bits, &x, 4);
    __builtin_memcpy(&bound_bits, &bound, 4);
    if (__builtin_expect(x_bits << 1 <= bound_bits << 1, 1)) return x;
    __asm__("" : "+r"(x_bits)); /* keeps the test for NaN off the usual path */
    return x_bits << 1 > 0xFF000000u ? x : x_bits >> 31 ? -bound : bound;
#else
    return x < -bound ? -bound : x > bound ? bound : x;
#endif
}
{% endblock %}

{% block saturate_to %}
/* x, held within the range of a signed integer of so many bits. */
#if {{P}}_GNU && defined(__ARM_FEATURE_SAT)
#define {{name}}(x, bits) __extension__({ /* older GCC has no built-in for it */ \
    int32_t {{name}}d; \
    __asm__("ssat %0, %1, %2" : "=r"({{name}}d) : "n"(bits), "r"((int32_t)(x))); \
    {{name}}d; })
#else
{{P}}_INLINE int32_t {{name}}(int32_t x, int bits)
{
    const int32_t top = (int32_t)1 << (bits - 1);
#if {{P}}_GNU && !defined(__AVR__)
    if (__builtin_expect((int32_t)((uint32_t)x << (32 - bits)) >> (32 - bits) == x, 1)) return x;
    return (x >> 31) ^ (top - 1);
#else
    return x < -top ? -top : x >= top ? top - 1 : x;
#endif
}
#endif
{% endblock %}

{% block saturate %}
/* x, held within the full scale of a 32-bit variable. */
{{P}}_HELPER int32_t {{name}}(int32_t x)
{
    const int32_t full_scale = (int32_t)1 << 29;
    if ((int32_t)((uint32_t)x << 2) >> 2 == x) return x;
    return x < 0 ? -full_scale : full_scale;
}
{% endblock %}

{% block truncate %}
/* x / 2^bits, rounded down. */
{{P}}_INLINE int32_t {{name}}(int32_t x, int bits)
{
#if {{P}}_GNU && defined(__AVR__)
    x >>= bits & 24; /* whole bytes only move; the rest goes a bit at a time */
    __asm__("" : "+r"(x));
    bits &= 7;
#endif
    return x >> bits;
}
{% endblock %}

{% block round %}
/* x / 2^bits to nearest, with ties going up. Each caller's x leaves room for the half. */
{{P}}_INLINE int32_t {{name}}(int32_t x, int bits)
{
#if {{P}}_SMALL_CORE && defined(__thumb__)
    if (bits > 8) return ((x >> (bits - 1)) + 1) >> 1; /* a larger half would need a register */
#endif
    return {{p}}_truncate(x + ((int32_t)1 << (bits - 1)), bits);
}
{% endblock %}

{% block product %}
/* The whole product of two int32s. */
{{P}}_INLINE int64_t {{name}}(int32_t a, int32_t b)
{
#if {{P}}_SMALL_CORE && defined(__thumb__)
    const int32_t a_high = a >> 16, a_low = (uint16_t)a, b_high = b >> 16, b_low = (uint16_t)b;
    const int32_t cross = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    const int32_t middle = a_low * b_high + (uint16_t)cross;
    const int32_t high = a_high * b_high + (cross >> 16) + (middle >> 16);
    return (int64_t)((uint64_t)high << 32 | (uint32_t)a * (uint32_t)b);
#else
    return (int64_t)a * b;
#endif
}
{% endblock %}

{% block multiply_long %}
{{P}}_HELPER int64_t {{name}}(int32_t a, int32_t b) { return {{p}}_product(a, b); }
{% endblock %}

{% block multiply %}
/* a * b / 2^bits to nearest, through 64 bits. */
#if {{P}}_SMALL_CORE && defined(__AVR__)
{{P}}_SHARED int32_t {{name}}(int32_t a, int32_t b, uint8_t bits)
{
    return (int32_t)((({{p}}_product(a, b) >> (bits - 1)) + 1) >> 1);
}
#else
{{P}}_HELPER int32_t {{name}}_high(int32_t a, int32_t b, int bits)
{
    return (((int32_t)({{p}}_product(a, b) >> 32) >> bits) + 1) >> 1;
}

{{P}}_HELPER int32_t {{name}}_low(int32_t a, int32_t b, int bits)
{
    const uint64_t product = (uint64_t){{p}}_product(a, b);
    const uint32_t high = (uint32_t)(product >> 32), low = (uint32_t)product >> bits;
    return (int32_t)((high << (31 - bits)) + low - (low >> 1));
}

{{P}}_INLINE int32_t {{name}}(int32_t a, int32_t b, int bits)
{
    return bits > 32 ? {{name}}_high(a, b, bits - 33) : {{name}}_low(a, b, bits - 1);
}
#endif
{% endblock %}

{% block multiply_short %}
/* The same for a b within +-2^15, which takes two short products and no 64 bits. */
#if {{P}}_SMALL_CORE
#ifdef __AVR__
{{P}}_SHARED int32_t {{name}}(int32_t a, int32_t b, uint8_t bits)
#else
{{P}}_INLINE int32_t {{name}}(int32_t a, int32_t b, int bits)
#endif
{
    const int32_t high = (a >> 16) * b, low = (int32_t)(uint16_t)a * b;
    if (bits > 16) return (((high + (low >> 16)) >> (bits - 17)) + 1) >> 1;
    return (int32_t)(((uint32_t)high << (16 - bits)) + (uint32_t)(((low >> (bits - 1)) + 1) >> 1));
}
#else
#define {{name}} {{p}}_multiply
#endif
{% endblock %}

{% block divide %}
/* a / b rounded down, for a positive b and a quotient that fits an int32. */
{{P}}_SHARED int32_t {{name}}(int64_t a, int32_t b)
{
    const uint64_t size = (uint64_t)(a < 0 ? ~a : a);
#if {{P}}_GNU && (defined(__ARM_FEATURE_IDIV) || defined(__riscv_div))
    uint32_t divisor = (uint32_t)b, rest = (uint32_t)(size >> 32), quotient = (uint32_t)size;
    {{P}}_UNROLL(5) for (int bits = 16; bits; bits /= 2) { /* until the divisor's top bit is set */
        if (divisor >> (32 - bits)) continue;
        divisor <<= bits;
        rest = rest << bits | quotient >> (32 - bits);
        quotient <<= bits;
    }
    {{P}}_UNROLL(2) for (int half = 0; half < 2; half++) { /* 16 bits at a time; a guess is at most two too large */
        uint32_t digit = rest / (divisor >> 16);
        const uint32_t taken = digit * (divisor & 0xFFFF);
        rest = (rest - digit * (divisor >> 16)) << 16 | quotient >> 16;
        if (rest < taken) {
            const uint32_t excess = taken - rest > divisor ? 2 : 1;
            digit -= excess;
            rest += excess * divisor;
        }
        rest -= taken;
        quotient = quotient << 16 | digit;
    }
#else
    uint32_t rest = (uint32_t)(size >> 32), quotient = (uint32_t)size;
    {{P}}_UNROLL(4) for (uint8_t bit = 0; bit < 32; bit++) { /* the quotient enters as the dividend leaves */
#if {{P}}_SMALL_CORE && defined(__thumb__) && (defined(__clang__) || __GNUC__ >= 6) /* which restore their syntax */
        __asm__(".syntax unified\n\tadds %0, %0\n\tadcs %1, %1" : "+l"(quotient), "+l"(rest) : : "cc");
#else
        rest += rest;
        if (quotient & 0x80000000u) rest++;
        quotient += quotient;
#endif
        if (rest >= (uint32_t)b) {
            rest -= (uint32_t)b;
            quotient++;
        }
    }
#endif
    return a < 0 ? ~(int32_t)quotient : (int32_t)quotient;
}
{% endblock %}

{% block segment %}
/* The straight line between two entries of a table; x counts 4096 for each entry. A tie goes up, or with -1 down. */
{{P}}_INLINE int32_t {{name}}(const int16_t *table, int32_t x, int32_t tie)
{
#if {{P}}_GNU && defined(__AVR__)
    table += (int16_t)((int32_t)((uint32_t)x << 4) >> 16);
#else
    table += x >> 12;
#endif
    const int32_t below = {{P}}_ROM16(table[0]), above = {{P}}_ROM16(table[1]);
    return below + {{p}}_round((above - below) * (x & 4095) + tie, 12);
}
{% endblock %}

{% block interpolate %}
{{P}}_INLINE int32_t {{name}}(const int16_t *table, int32_t x) { return {{p}}_segment(table, x, 0); }
{% endblock %}

{% block interpolate_odd %}
/* The same for an odd function, whose table holds only the positive half. */
{{P}}_HELPER int32_t {{name}}(const int16_t *table, int32_t x)
{
    const int32_t sign = x >> 31;
    return ({{p}}_segment(table, (x ^ sign) - sign, sign) ^ sign) - sign;
}
{% endblock %}

{% block dot %}
/* The sum of a[i] * b[i], in that order. */
{{P}}_INLINE {{T}} {{name}}(const {{A}} *a, const {{B}} *b, int count)
{
    {{T}} total = 0;
    int i = 0;
{% if A == B == "int16_t" %}
#if {{P}}_GNU && defined(__ARM_FEATURE_SIMD32)
    {{P}}_UNROLL(16) for (; i < count - 1; i += 2) {
        int32_t a_pair, b_pair;
        __builtin_memcpy(&a_pair, a + i, 4);
        __builtin_memcpy(&b_pair, b + i, 4);
        __asm__("smlad %0, %1, %2, %3" : "=r"(total) : "r"(a_pair), "r"(b_pair), "r"(total));
    }
#endif
{% elif A == "float" %}
#if {{P}}_GNU && defined(__thumb2__) && defined(__ARM_FP)
    {{P}}_UNROLL(8) for (; i < count - 3; i += 4) { /* vmla rounds the product before it adds, as C does */
        __asm__("vldmia %1!, {s8-s11}\n\tvldmia %2!, {s12-s15}\n\tvmla.f32 %0, s8, s12\n\t"
                "vmla.f32 %0, s9, s13\n\tvmla.f32 %0, s10, s14\n\tvmla.f32 %0, s11, s15"
                : "+t"(total), "+r"(a), "+r"(b) : : "s8", "s9", "s10", "s11", "s12", "s13", "s14", "s15", "memory");
    }
    count -= i;
    i = 0;
#endif
{% endif %}
    {{P}}_UNROLL({{4 if A == "float" else 32}}) for (; i < count; i++) total += {{product}};
    return total;
}
{% endblock %}

{% block momentum %}
/* For each i: v[i] = keep * v[i] + gain * x[i], then w[i] moves by v[i] and is held within +-bound. */
{{P}}_INLINE void {{name}}(float *w, float *v, const float *x, float keep, float gain, float bound, int count)
{
#if {{P}}_GNU && defined(__thumb2__) && defined(__ARM_FP)
    uint32_t bound_bits, beyond, spare;
    __builtin_memcpy(&bound_bits, &bound, 4);
    {{P}}_UNROLL(8) for (; count > 3; count -= 4) {
        __asm__ volatile(
            "vldmia %[v], {s8-s11}\n\tvldmia %[x]!, {s12-s15}\n\t"
            "vmul.f32 s8, s8, %[keep]\n\tvmul.f32 s9, s9, %[keep]\n\t"
            "vmul.f32 s10, s10, %[keep]\n\tvmul.f32 s11, s11, %[keep]\n\t"
            "vmla.f32 s8, s12, %[gain]\n\tvmla.f32 s9, s13, %[gain]\n\t"
            "vmla.f32 s10, s14, %[gain]\n\tvmla.f32 s11, s15, %[gain]\n\t"
            "vstmia %[v]!, {s8-s11}\n\tvldmia %[w], {s12-s15}\n\t"
            "vadd.f32 s12, s12, s8\n\tvadd.f32 s13, s13, s9\n\tvadd.f32 s14, s14, s10\n\tvadd.f32 s15, s15, s11\n\t"
            "vstmia %[w]!, {s12-s15}\n\t"
            "vmov %[a], %[b], s12, s13\n\tcmp %[top], %[a], lsl #1\n\titttt cs\n\tcmpcs %[top], %[b], lsl #1\n\t"
            "vmovcs %[a], %[b], s14, s15\n\tcmpcs %[top], %[a], lsl #1\n\tcmpcs %[top], %[b], lsl #1\n\t"
            "sbc %[a], %[a], %[a]"
            : [w] "+r"(w), [v] "+r"(v), [x] "+r"(x), [a] "=&r"(beyond), [b] "=&r"(spare)
            : [keep] "t"(keep), [gain] "t"(gain), [top] "r"(bound_bits << 1)
            : "s8", "s9", "s10", "s11", "s12", "s13", "s14", "s15", "cc", "memory");
        if (__builtin_expect(beyond != 0, 0)) {
            {{P}}_UNROLL(1) for (int i = -4; i < 0; i++) w[i] = {{p}}_limitf(w[i], bound);
        }
    }
#endif
    {{P}}_UNROLL(3) for (int i = 0; i < count; i++) {
        v[i] = keep * v[i] + gain * x[i];
        w[i] = {{p}}_limitf(w[i] + v[i], bound);
    }
}
{% endblock %}
