/* What the chain remembers. It is here so that you can allocate it; treat it as opaque. */
#ifndef UNDRIFT_STATE_H
#define UNDRIFT_STATE_H

#include <stdint.h>

#include "undrift_config.h"

/* A sum, with what rounding has dropped from it. */
typedef struct {
    float value, lost;
} undrift_sum;

typedef struct {
    float peak[2][6], force[3], temp;
    uint8_t hits[2][6];
} undrift_screen;

typedef struct {
    float window[UNDRIFT_WINDOW][6];
    undrift_sum bias[3];
    float variance[3];
} undrift_rest;

typedef struct {
    float gyro[3], bias[3], velocity[2], R_wb[3][3], R_integral[2][3], elapsed, P[7][7];
    int lost;
} undrift_level;

typedef struct {
    float count, last[6], sum[6], squares[6], products[6];
} undrift_series;

typedef struct {
    undrift_series at_rest, innovations;
    float window[6];
    int blocks;
    unsigned verdict;
    int64_t due_ns;
} undrift_health;

#if UNDRIFT_LAYERS
#if UNDRIFT_BITS == 32
typedef float undrift_weight, undrift_unit, undrift_wide;
#else
#if UNDRIFT_BITS == 16
typedef int16_t undrift_weight;
#else
typedef int8_t undrift_weight;
#endif
typedef int16_t undrift_unit;
typedef int32_t undrift_wide;
#endif

typedef struct {
    undrift_wide c[UNDRIFT_LAYERS][UNDRIFT_HIDDEN];
    undrift_unit h[UNDRIFT_LAYERS][UNDRIFT_HIDDEN];
    undrift_unit prepared[UNDRIFT_LAYERS * 4 * UNDRIFT_HIDDEN];
    int rows_prepared;
} undrift_network;

typedef struct {
    float last[6], smooth[6], count;
    undrift_sum weight;
    int64_t recovered_ns;
    int pending;
} undrift_guard;
#endif

typedef struct {
    int64_t origin_ns, last_ns, valid_ns, block, blocks_closed[UNDRIFT_WINDOW];
    int started, count;
    undrift_sum total[UNDRIFT_INPUTS];
    float error[6], output[6];
    unsigned block_status, status;
    undrift_screen screen;
    undrift_health health;
#if UNDRIFT_LAGS
    undrift_sum leads[UNDRIFT_LAGS];
    float clamped_temp;
#endif
#if UNDRIFT_RESTING
    undrift_rest rest;
#endif
#if UNDRIFT_LEVELLING
    undrift_level level;
#endif
#if UNDRIFT_LAYERS
    float force[3], temp, fallback[6];
    undrift_network network;
    undrift_guard guard;
#if UNDRIFT_INPUT_LAGS
    undrift_sum input_leads[UNDRIFT_INPUT_LAGS];
#endif
#if UNDRIFT_RESTING
    undrift_rest plain_rest;
#endif
#endif
} undrift_state;

#endif
