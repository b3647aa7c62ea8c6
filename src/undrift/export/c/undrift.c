/* The chain. The network and the rest stage advance when a block of samples closes, and their
 * output holds through the next block. The guard blends the chain that has the network with the
 * one that has not.
 */
#include "undrift_calibration.h"
#include "undrift_stages.h"

void undrift_reset(undrift_state *s)
{
    unsigned char *byte = (unsigned char *)s;
    for (unsigned k = 0; k < sizeof *s; k++) byte[k] = 0;
    s->last_ns = INT64_MIN;
    s->health.due_ns = UNDRIFT_CHECK_NS;
    for (int k = 0; k < UNDRIFT_WINDOW; k++) s->blocks_closed[k] = -3 * UNDRIFT_WINDOW / 2;
    undrift_screen_reset(&s->screen);
#if UNDRIFT_RESTING
    for (int j = 0; j < 3; j++) s->rest.variance[j] = square(BIAS_SPREAD[j]);
#if UNDRIFT_LAYERS
    s->plain_rest = s->rest;
#endif
#endif
#if UNDRIFT_LEVELLING
    undrift_level_reset(&s->level);
#endif
}

#if UNDRIFT_RESTING
/* Adds the bias that is left after an error to that error. */
static int add_bias(const undrift_state *s, undrift_rest *rest, const float *means, float error[6])
{
    const int64_t *closed = s->blocks_closed + UNDRIFT_WINDOW - 1;
    const float block_s = (float)UNDRIFT_BLOCK_NS * 1e-9f;
    const int whole = 2 * (closed[0] - s->blocks_closed[0]) < 3 * UNDRIFT_WINDOW;
    float left[6];
    for (int j = 0; j < 6; j++) left[j] = means[j] - error[j];
    const int still = undrift_track_rest(rest, left, (float)closed[0] * block_s,
                                         (float)(closed[0] - closed[-1]) * block_s, whole);
    for (int j = 0; j < 3; j++) error[j] += rest->bias[j].value;
    return still;
}
#endif

static void close_block(undrift_state *s)
{
    float means[UNDRIFT_INPUTS], left[6];
    const float *trusted = s->error;
    int still = 0;
    for (int j = 0; j < UNDRIFT_INPUTS; j++) {
        means[j] = s->total[j].value / (float)s->count;
        s->total[j].value = s->total[j].lost = 0;
    }
    for (int k = 1; k < UNDRIFT_WINDOW; k++) s->blocks_closed[k - 1] = s->blocks_closed[k];
    s->blocks_closed[UNDRIFT_WINDOW - 1] = s->block;
    s->block_status = 0;
    for (int j = 0; j < 6; j++) s->error[j] = 0;

#if UNDRIFT_LAYERS
    undrift_predict(&s->network, means, s->error);
    if (!undrift_gate(&s->guard, means, s->count, s->error)) {
        s->block_status = UNDRIFT_OUTSIDE_TRAINING;
        trusted = s->fallback;
    }
#if UNDRIFT_RESTING
    for (int j = 0; j < 6; j++) s->fallback[j] = 0;
    add_bias(s, &s->plain_rest, means, s->fallback);
#endif
#endif
#if UNDRIFT_RESTING
    still = add_bias(s, &s->rest, means, s->error);
#endif

    for (int j = 0; j < 6; j++) left[j] = means[j] - trusted[j];
    s->block_status |= undrift_watch(&s->health, s->block * UNDRIFT_BLOCK_NS, left, still > 0);
    if (still == 2) s->block_status |= UNDRIFT_AT_REST;
    s->count = 0;
}

/* Adds a sample to the open block: rate and force, then vibration, temperature and its leads. */
static void gather(undrift_state *s, const float sample[6], float temp, float dt)
{
    for (int j = 0; j < 6; j++) add(&s->total[j], sample[j]);
    s->count++;
#if UNDRIFT_LAYERS
    for (int j = 0; j < 3; j++) {
        if (s->started) add(&s->total[6], square(sample[3 + j] - s->force[j]));
        s->force[j] = sample[3 + j];
    }
#if UNDRIFT_INPUT_LAGS
    if (s->started) {
        undrift_follow_lags(s->input_leads, INPUT_LAGS, UNDRIFT_INPUT_LAGS, temp - s->temp, dt);
    }
    s->temp = temp;
    add(&s->total[7], temp);
    for (int j = 0; j < UNDRIFT_INPUT_LAGS; j++) add(&s->total[8 + j], s->input_leads[j].value);
#endif
#endif
    (void)temp;
    (void)dt;
}

unsigned undrift_step(undrift_state *s, int64_t t_ns, const float raw[6], float temp, float out[6])
{
    int valid = t_ns > s->last_ns;
    if (valid) s->last_ns = t_ns;
    for (int j = 0; j < 6; j++) valid &= fabsf(raw[j]) < UNDRIFT_LARGEST;
    if (!valid) {
#if UNDRIFT_LAYERS
        s->guard.pending = 1;
#endif
        for (int j = 0; j < 6; j++) out[j] = s->output[j];
        return s->status | UNDRIFT_INVALID;
    }
    if (!s->started) s->origin_ns = s->valid_ns = t_ns;
    const int64_t age_ns = t_ns - s->origin_ns, dt_ns = t_ns - s->valid_ns;
    const float dt = (float)dt_ns * 1e-9f;
    float *x = s->output;

    if (!UNDRIFT_NEEDS_TEMPERATURE) temp = 0;
    unsigned status = undrift_screen_sample(&s->screen, raw, &temp, !s->started);
    if (temp < TEMPERATURES[0] || temp > TEMPERATURES[1]) status |= UNDRIFT_TEMPERATURE_CLAMPED;
    undrift_classical(s, raw, temp, dt, x);

    const int closes = age_ns + UNDRIFT_EARLY_NS >= (s->block + 1) * UNDRIFT_BLOCK_NS;
    if (closes) {
        close_block(s);
        s->block = (age_ns + UNDRIFT_EARLY_NS) / UNDRIFT_BLOCK_NS;
    }
    gather(s, x, temp, dt);
    status |= s->block_status;
    for (int j = 0; j < 6; j++) x[j] -= s->error[j];

#if UNDRIFT_LAYERS
    if (!closes) undrift_prepare(&s->network, UNDRIFT_ROWS_PER_SAMPLE);
    status |= undrift_fade(&s->guard, age_ns, dt_ns, status);
    for (int j = 0; j < 6; j++) x[j] += (1 - s->guard.weight.value) * (s->error[j] - s->fallback[j]);
#endif
#if UNDRIFT_LEVELLING
    undrift_level_sample(&s->level, x, dt, !s->started || dt_ns > UNDRIFT_LONGEST_STEP_NS);
    if (closes) {
        undrift_level_block(&s->level, x + 3, status & UNDRIFT_AT_REST ? s->rest.variance : 0);
    }
    for (int j = 0; j < 3 && !s->level.lost; j++) x[j] -= s->level.bias[j];
#endif

    s->started = 1;
    s->valid_ns = t_ns;
    for (int j = 0; j < 6; j++) out[j] = x[j];
    return s->status = status;
}
