/* Faults in single samples, the calibration's health, and how far to trust the network. */
#include "undrift_calibration.h"
#include "undrift_stages.h"

void undrift_screen_reset(undrift_screen *s)
{
    for (int j = 0; j < 6; j++) s->peak[0][j] = s->peak[1][j] = SMALLEST_RANGE[j];
    s->temp = UNDRIFT_REFERENCE_TEMPERATURE;
}

unsigned undrift_screen_sample(undrift_screen *s, const float raw[6], float *temp, int first)
{
    unsigned status = 0;
    float step = 0;
    if (fabsf(*temp) < UNDRIFT_HOTTEST) {
        s->temp = *temp;
    } else {
        *temp = s->temp;
        status = UNDRIFT_INVALID;
    }
    for (int j = 0; j < 3; j++) {
        step += square(raw[3 + j] - s->force[j]);
        s->force[j] = raw[3 + j];
    }
    if (!first && step > UNDRIFT_SHOCK_LIMIT) status |= UNDRIFT_SHOCK;

    /* A peak that is met exactly, several times, is the end of a range. */
    for (int j = 0; j < 6; j++) {
        const int side = raw[j] < 0;
        const float size = fabsf(raw[j]);
        if (size > s->peak[side][j]) {
            s->peak[side][j] = size;
            s->hits[side][j] = 1;
        } else if (size >= s->peak[side][j]) {
            if (s->hits[side][j] < UNDRIFT_HITS) s->hits[side][j]++;
            if (s->hits[side][j] == UNDRIFT_HITS) status |= UNDRIFT_CLIPPED;
        }
    }
    return status;
}

static void record(undrift_series *s, const float x[6])
{
    s->count++;
    for (int j = 0; j < 6; j++) {
        s->sum[j] += x[j];
        s->squares[j] += square(x[j]);
        s->products[j] += x[j] * s->last[j];
        s->last[j] = x[j];
    }
}

/* Stale for an offset, or for a wandering that the mean would miss. It empties the series. */
static unsigned judge(undrift_series *s)
{
    const float n = s->count;
    unsigned verdict = n >= UNDRIFT_FEWEST ? UNDRIFT_HEALTHY : 0;
    for (int j = 0; j < 6 && verdict; j++) {
        const float mean2 = square(s->sum[j] / n);
        const float variance = s->squares[j] / n - mean2, memory = s->products[j] / n - mean2;
        if (mean2 > 1 + 16 * variance / n) verdict = UNDRIFT_STALE;
        if (memory > larger(variance * (0.2f + 3 / sqrtf(n)), 0.5f)) verdict = UNDRIFT_STALE;
    }
    *s = (undrift_series){0};
    return verdict;
}

void undrift_observe(undrift_state *state, const float *innovation, int count)
{
    float x[6] = {0};
    for (int j = 0; j < count && j < 6; j++) {
        if (!(fabsf(x[j] = innovation[j]) < UNDRIFT_LARGEST)) return;
    }
    record(&state->health.innovations, x);
}

/* Takes a corrected block's mean. Errors at rest are scaled so that a mean of 1 is too large. */
unsigned undrift_watch(undrift_health *h, int64_t start_ns, const float mean[6], int quiet)
{
    quiet = quiet && norm2(mean) < square(UNDRIFT_FASTEST_REST);
    if (quiet) {
        for (int j = 0; j < 4; j++) {
            const float error = j < 3 ? mean[j] : sqrtf(norm2(mean + 3)) - UNDRIFT_GRAVITY;
            h->window[j] += error * REST_SCALES[j] / UNDRIFT_WINDOW;
        }
        if (++h->blocks == UNDRIFT_WINDOW) record(&h->at_rest, h->window);
    }
    if (!quiet || h->blocks == UNDRIFT_WINDOW) {
        for (int j = 0; j < 4; j++) h->window[j] = 0;
        h->blocks = 0;
    }
    if (start_ns >= h->due_ns) {
        const unsigned verdicts = judge(&h->at_rest) | judge(&h->innovations);
        /* Only a check that passes ends staleness. */
        h->verdict = verdicts ? verdicts : h->verdict & UNDRIFT_STALE;
        if (verdicts & UNDRIFT_STALE) h->verdict = UNDRIFT_STALE;
        h->due_ns = (start_ns / UNDRIFT_CHECK_NS + 1) * UNDRIFT_CHECK_NS;
    }
    return h->verdict;
}

#if UNDRIFT_LAYERS
/* Whether the network is within its training. Its error is smoothed in place: over about a second
 * while the motion does not change, and not at all when it does. */
int undrift_gate(undrift_guard *g, const float *means, int count, float error[6])
{
    float change = 0;
    g->count += ((float)count - g->count) * (g->count > 0 ? UNDRIFT_COUNT_GAIN : 1);
    int confident = g->count >= TRUSTED_COUNTS[0] && g->count <= TRUSTED_COUNTS[1];
    for (int j = 0; j < UNDRIFT_INPUTS; j++) {
        confident &= means[j] >= TRUSTED[0][j] && means[j] <= TRUSTED[1][j];
    }
    for (int j = 0; j < 6; j++) {
        confident &= fabsf(error[j]) <= UNDRIFT_SATURATED * BOUND[j];
        change = larger(change, fabsf(means[j] - g->last[j]) / MOTION_SCALE[j]);
        g->last[j] = means[j];
    }
    const float gain = smaller(UNDRIFT_SLOW_GAIN + UNDRIFT_MOTION_GAIN * change, 1);
    for (int j = 0; j < 6; j++) error[j] = g->smooth[j] += gain * (error[j] - g->smooth[j]);
    return confident;
}

/* Moves the network's share at a limited pace. It rises only after a time without faults. */
unsigned undrift_fade(undrift_guard *g, int64_t age_ns, int64_t dt_ns, unsigned status)
{
    const int gap = dt_ns > UNDRIFT_LONGEST_GAP_NS, warming = age_ns < UNDRIFT_WARM_UP_NS;
    const float step = (float)(gap ? UNDRIFT_LONGEST_GAP_NS : dt_ns) * (1e-9f / UNDRIFT_FADE);
    if (status & UNDRIFT_FAULTS || g->pending || gap) g->recovered_ns = age_ns + UNDRIFT_RECOVERY_NS;
    g->pending = 0;
    if (warming || age_ns < g->recovered_ns) {
        add(&g->weight, -step);
        if (g->weight.value < 0) g->weight = (undrift_sum){0, 0};
    } else {
        add(&g->weight, step);
        if (g->weight.value > 1 - 1e-4f) g->weight = (undrift_sum){1, 0};
    }
    return (g->weight.value < 1 ? UNDRIFT_FALLBACK : 0u) | (warming ? UNDRIFT_WARMING_UP : 0u);
}
#endif
