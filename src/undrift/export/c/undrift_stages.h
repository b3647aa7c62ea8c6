/* The stages, as undrift.c calls them. */
#ifndef UNDRIFT_STAGES_H
#define UNDRIFT_STAGES_H

#include <math.h>

#include "undrift.h"

static inline float square(float x) { return x * x; }
static inline float larger(float a, float b) { return a > b ? a : b; }
static inline float smaller(float a, float b) { return a < b ? a : b; }
static inline float clamp(float x, float low, float high) { return smaller(larger(x, low), high); }
static inline float norm2(const float *x) { return x[0] * x[0] + x[1] * x[1] + x[2] * x[2]; }

/* Kahan's sum. */
static inline void add(undrift_sum *sum, float x)
{
    const float owed = x + sum->lost, value = sum->value + owed;
    sum->lost = owed - (value - sum->value);
    sum->value = value;
}

/* undrift_classical.c */
void undrift_follow_lags(undrift_sum *leads, const float *lags, int count, float change, float dt);
void undrift_classical(undrift_state *state, const float raw[6], float temp, float dt, float out[6]);

/* undrift_rest.c: returns 0 in motion, 1 if quiet, and 2 if that was taken for rest. */
int undrift_track_rest(undrift_rest *rest, const float mean[6], float age, float dt, int whole);

/* undrift_level.c */
void undrift_level_reset(undrift_level *level);
void undrift_level_sample(undrift_level *level, const float sample[6], float dt, int restart);
void undrift_level_block(undrift_level *level, const float force[3], const float *rest_variance);

/* undrift_guard.c */
void undrift_screen_reset(undrift_screen *screen);
unsigned undrift_screen_sample(undrift_screen *screen, const float raw[6], float *temp, int first);
unsigned undrift_watch(undrift_health *health, int64_t start_ns, const float mean[6], int quiet);

#if UNDRIFT_LAYERS
int undrift_gate(undrift_guard *guard, const float *means, int count, float error[6]);
unsigned undrift_fade(undrift_guard *guard, int64_t age_ns, int64_t dt_ns, unsigned status);

/* undrift_network.c */
void undrift_prepare(undrift_network *network, int rows);
void undrift_predict(undrift_network *network, const float *means, float error[6]);
#endif

#endif
