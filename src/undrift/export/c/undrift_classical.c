/* The errors that repeat: bias and scale with temperature, nonlinearity, and the two matrices. */
#include "undrift_calibration.h"
#include "undrift_stages.h"

/* How far a signal is ahead of first-order lags of itself. */
void undrift_follow_lags(undrift_sum *leads, const float *lags, int count, float change, float dt)
{
    for (int j = 0; j < count; j++) {
        add(&leads[j], change);
        add(&leads[j], leads[j].value * expm1f(-dt / lags[j]));
    }
}

#if UNDRIFT_TERMS
/* Three powers of temperature, its lead over each lag, and a hat for each knot of a table. */
static void thermal_terms(undrift_state *s, float temp, float dt, float terms[UNDRIFT_TERMS])
{
    temp = clamp(temp, TEMPERATURES[0], TEMPERATURES[1]);
    terms[0] = temp - UNDRIFT_REFERENCE_TEMPERATURE;
    terms[1] = terms[0] * terms[0];
    terms[2] = terms[0] * terms[1];
#if UNDRIFT_LAGS
    if (s->started) undrift_follow_lags(s->leads, LAGS, UNDRIFT_LAGS, temp - s->clamped_temp, dt);
    s->clamped_temp = temp;
    for (int k = 0; k < UNDRIFT_LAGS; k++) terms[3 + k] = s->leads[k].value;
#endif
#if UNDRIFT_KNOTS
    for (int k = 0; k < UNDRIFT_KNOTS; k++) {
        const float *at = CORNERS + k;
        const float rising = (temp - at[0]) / (at[1] - at[0]);
        const float falling = (at[2] - temp) / (at[2] - at[1]);
        terms[3 + UNDRIFT_LAGS + k] = larger(smaller(rising, falling), 0);
    }
#endif
    (void)s;
    (void)dt;
}

static float weighted(const float weights[UNDRIFT_TERMS], const float terms[UNDRIFT_TERMS])
{
    float total = 0;
    for (int k = 0; k < UNDRIFT_TERMS; k++) total += weights[k] * terms[k];
    return total;
}
#endif

void undrift_classical(undrift_state *s, const float raw[6], float temp, float dt, float out[6])
{
    float straight[6];
#if UNDRIFT_TERMS
    float terms[UNDRIFT_TERMS];
    thermal_terms(s, temp, dt, terms);
#endif
    for (int j = 0; j < 6; j++) {
        float bias = BIAS[j], error = 0;
#if UNDRIFT_TERMS
        bias += weighted(THERMAL_BIAS[j], terms);
#endif
#if UNDRIFT_THERMAL_SCALE
        error += (raw[j] - bias) * weighted(THERMAL_SCALE[j], terms);
#endif
#if UNDRIFT_NONLINEAR
        const float x = clamp(raw[j] - bias, -REACH[j], REACH[j]);
        error += BENDS[j][0] * fabsf(x) + (BENDS[j][1] + BENDS[j][2] * x) * x * x;
#endif
        straight[j] = raw[j] - (bias + error);
    }
    /* The inverse less the identity is small, and so is its rounding. */
    for (int i = 0; i < 6; i++) {
        float change = 0;
        for (int j = 0; j < 6; j++) change += UNMIX[i][j] * straight[j];
        out[i] = straight[i] + change;
    }
    (void)s;
    (void)temp;
    (void)dt;
}
