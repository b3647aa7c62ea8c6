/* Vectors are passed by value, and stay in the FPU's registers only if the call is inlined. */
#if defined(__GNUC__) && defined(__ARM_FP)
#define UNDRIFT_INLINE static inline __attribute__((always_inline))
#else
#define UNDRIFT_INLINE static inline
#endif

/* Where the FPU has an instruction, sqrtf would still carry a call with it, to set errno. */
UNDRIFT_INLINE float square_root(float x)
{
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP) && __ARM_FP & 4
    __asm__("vsqrt.f32 %0, %1" : "=t"(x) : "t"(x));
    return x;
#else
    return sqrtf(x);
#endif
}

/* By a series, after halving. It is as exact as its argument, in a tenth of the flash of expf. */
static inline float exponential(float x)
{
    int halvings = 0;
    float y = fabsf(x);
    for (; y > 0.03f && halvings < 16; halvings++) y *= 0.5f;
    y *= 1.0f + y * (0.5f + y * (1.0f / 6.0f + y * (1.0f / 24.0f)));
    for (; halvings > 0; halvings--) y *= y + 2.0f; /* y is exp - 1 */
    return x < 0.0f ? 1.0f / (1.0f + y) : 1.0f + y;
}

/* Likewise for atan2f, to within 5e-7. */
static inline float arc_tangent(float y, float x)
{
    const float across = fabsf(y), along = fabsf(x);
    float t = across > along ? along / across : across / (along > 0.0f ? along : 1.0f);
    for (int k = 0; k < 2; k++) t /= 1.0f + square_root(1.0f + t * t); /* of half the angle */
    const float s = t * t;
    float angle = t * (4.0f - s * (4.0f / 3 - s * (4.0f / 5 - s * (4.0f / 7 - s * (4.0f / 9)))));
    if (across > along) angle = 1.57079633f - angle;
    return copysignf(signbit(x) ? 3.14159265f - angle : angle, y);
}

/* A cast would link a library of software floating point. */
UNDRIFT_INLINE float float_from_int64(int64_t x)
{
    if (x >= INT32_MIN && x <= INT32_MAX) return (float)(int32_t)x;
    return (float)(int32_t)(x >> 32) * 4294967296.0f + (float)(uint32_t)x;
}

UNDRIFT_INLINE int64_t int64_from_words(const uint32_t low_high[2])
{
    return (int64_t)((uint64_t)low_high[1] << 32 | low_high[0]);
}

/* A table's member holds how many words further on its numbers begin. */
#define UNDRIFT_TABLE(member) ((const float *)(&(member) + (member)))
#define UNDRIFT_ROWS(member, width) ((const float (*)[width])(&(member) + (member)))
